//! The pages on running the operator, and on looking after a release.

use super::*;

pub fn the_operator_is_installed_and_removed(t: &Test, reader: &mut Reader<'_>) {
    let deployment = |name| t.api().get("Deployment", "hrr-system", name).must();
    let container =
        |name| deployment(name).unwrap()["spec"]["template"]["spec"]["containers"][0].take();
    let assert_removed = || {
        assert!(!t.exists("crd", hrr_crd::CRD_NAME) && !t.exists("ClusterRole", "hrr"));
        assert!(!t.exists("Namespace", "hrr-system"));
    };

    reader.run("ln -s").ok();
    assert_mentions(&reader.run("kubectl hrr").ok(), &[env!("CARGO_PKG_VERSION")]);

    reader.run("helm install").ok();
    let pushed = reader.take("docker push").text;
    assert_eq!(format!("docker push {}", container("hrr")["image"].as_str().unwrap()), pushed);
    let shards = reader.yaml("shards");
    reader.write("shards.json", shards.to_string());
    reader.shell("helm upgrade hrr charts/hrr -n hrr-system -f shards.json").ok();
    assert_mentions(&container("hrr-rest")["args"].to_string(), &["--selector=shard!=a"]);

    // No container runs here, so a process stands in for the pods.
    t.operator().start().must();
    let release = installed(t, reader, json!({}));
    reader.run("kubectl patch hrr").ok();
    assert!(!release.get()["metadata"]["managedFields"].to_string().contains("kubectl"));
    reader.run("kubectl delete hrr --all").ok();
    assert!(!t.exists("Deployment", "web"));

    installed(t, reader, json!({}));
    reader.run("kubectl delete crd").ok();
    t.operator().stop().must();
    reader.follow(&["helm uninstall", "kubectl delete namespace", "kubectl delete rolebindings"]);
    assert_removed();
    assert!(t.exists("Deployment", "web") && !t.exists("RoleBinding", "hrr-default"));
    assert_eq!(release.history(), ["1 deployed"]);

    reader.run("kubectl apply --server-side -k").ok();
    assert_eq!(deployment("hrr").unwrap()["spec"]["replicas"], 2);
    reader.shell("kubectl delete crd helmrenderedreleases.hrr.dev").ok();
    reader.run("kubectl delete -f").ok();
    assert_removed();
}

pub fn a_plan_is_reviewed_and_approved(t: &Test, reader: &mut Reader<'_>) {
    let web = deployment("web", "web").replace("replicas: 1", "replicas: {{ .Values.replicas }}");
    let chart = Chart::new("console", "1.2.0").values("replicas: 1").template("web.yaml", web);
    let release = t.install("console", &chart, json!({}));
    release.wait_ready(1);
    release.change(json!({"approval": "Manual", "valuesObject": {"replicas": 3}}));
    release.wait_reason("AwaitingApproval");

    let diff = reader.run("hrr diff");
    assert_eq!(diff.code, Some(1));
    reader.means("DIGEST", diff.stdout.split_whitespace().last().unwrap());
    reader.run("hrr approve").ok();
    assert_eq!(t.get("Deployment", "web")["status"]["readyReplicas"], 3);
}

pub fn a_reconcile_ends_a_hold(t: &Test, reader: &mut Reader<'_>) {
    let release = installed(t, reader, json!({}));
    reader.run("helm uninstall").ok();
    release.wait_reason("Uninstalled");
    assert!(!t.exists("Deployment", "web"));
    reader.run("hrr reconcile").ok();
    assert!(t.exists("Deployment", "web"));
}

pub fn events_tell_of_the_install(t: &Test, reader: &mut Reader<'_>) {
    installed(t, reader, json!({})).wait_event("Installed");
    assert_mentions(&reader.run("kubectl events").ok(), &["Installed"]);
}

pub fn templates_are_those_of_helm(_: &Test, reader: &mut Reader<'_>) {
    reader.write("console-1.2.0.tgz", console().archive().must());
    reader.write("production.yaml", "replicaCount: 3");
    reader.shell("ln -s charts/hello chart").ok();
    for _ in 0..2 {
        let command = reader.take("hrr template").text;
        let ours = reader.shell(&command).ok();
        assert_mentions(&ours, &["kind: Deployment"]);
        assert_eq!(ours, reader.shell(&command.replacen("hrr", "helm", 1)).ok());
    }
}

pub fn a_runaway_chart_fails_as_shown(_: &Test, reader: &mut Reader<'_>) {
    let doubling =
        r#"{{ define "big" }}{{ $s := "a" }}{{ range 100 }}{{ $s = cat $s $s }}{{ end }}{{ end }}"#;
    let chart = Chart::new("web", "1.0.0")
        .template("_helpers.tpl", "\n".repeat(6) + doubling)
        .template("config.yaml", "\n".repeat(11) + r#"{{ include "big" . }}"#);
    reader.write("web.tgz", chart.archive().must());
    let shown = reader.take("web/templates/").text;
    assert_mentions(&reader.shell("hrr template web.tgz").fails(), &[&shown]);
}
