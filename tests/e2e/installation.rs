//! charts/hrr and deploy/: the operator with only the rights that they give it.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::*;

const NAMESPACE: &str = "hrr-system";

/// Runs a program in the root of the project, as the administrator.
fn run(t: &Test, program: &std::path::Path, args: &str) -> Ran {
    let mut command: Command = t.cluster().command(program);
    Ran::of(command.args(args.split_whitespace()).current_dir(project_path("")))
}

#[test]
fn the_operator_works_with_only_the_rights_that_the_chart_gives_it() {
    let t = Test::private_with(Setup { operator_stopped: true, ..Setup::default() });
    let programs = t.cluster().programs();
    let kubectl = |args: &str| run(&t, &programs.kubectl, args);
    let helm = |args: &str| run(&t, &programs.helm, &format!("{args} -n {NAMESPACE}"));

    // The namespace enforces the restricted profile, so pods appear only if they meet it.
    kubectl("apply --server-side -k deploy").ok();
    let wait_pods = |selector: &str| {
        eventually(|| {
            ensure!(t.api().list("Pod", NAMESPACE, selector)?.len() == 2, "not two pods");
            Ok(())
        });
    };
    wait_pods("hrr.dev/deployment=hrr");
    helm("install hrr charts/hrr --take-ownership").ok();
    let shards = r#"shards=[{"name":"a","selector":"a=1,b!=2"},{"name":"b","selector":"!a"}]"#;
    helm(&format!("upgrade hrr charts/hrr --set-json {shards}")).ok();
    wait_pods("hrr.dev/deployment=hrr-b");
    assert_mentions(&helm("template hrr charts/hrr --set replica=1").fails(), &["replica"]);

    // The same flags as in the pod, and the pod's identity.
    let pod = t.api().get("Deployment", NAMESPACE, "hrr-b").must().unwrap();
    let args = items(&pod["spec"]["template"]["spec"]["containers"][0]["args"]).skip(1);
    let token = kubectl(&format!("create token hrr -n {NAMESPACE}")).ok();
    {
        let mut operator = t.operator();
        operator.args = args.map(|arg| arg.as_str().unwrap().to_owned()).collect();
        operator.kubeconfig =
            t.cluster().write_kubeconfig("account", t.api().url(), token.trim()).must();
        operator.start().must();
    }

    let app = |version| chart(version, &[&config_map("a", version), &deployment("a", "web")]);
    let release = t.install("app", &app("1.0.0"), json!({}));
    release.wait_ready(1);
    release.upgrade(&app("2.0.0")).wait_ready(2);
    t.delete("ConfigMap", "a");
    t.wait_present("ConfigMap", "a");
    assert_mentions(&t.kubectl("get helmrenderedreleases.v1alpha1.hrr.dev").ok(), &["2.0.0"]);

    let field = "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/values";
    t.patch("crd", hrr_crd::CRD_NAME, json!([{"op": "remove", "path": field}]));
    t.wait("crd", hrr_crd::CRD_NAME, |crd| crd.pointer(field).is_some());

    t.kubectl(&format!(
        "apply -f {}",
        t.file("deployer.yaml", project_file("deploy/examples/deployer.yaml"))
    ))
    .ok();
    kubectl("apply -f deploy/examples/cluster-deployer.yaml").ok();
    let other = chart("3.0.0", &[&config_map("b", "b")]);
    t.install("other", &other, json!({"serviceAccountName": "deployer"})).wait_ready(1);
    queries_name_only_what_is_served(&t.metrics());
    release.delete().wait_gone();
    assert!(!t.exists("ConfigMap", "a"));

    let account = format!("system:serviceaccount:{NAMESPACE}:hrr");
    let refused = t
        .cluster()
        .calls(|call| call.user == account && call.acting_as.is_none() && call.status == 403);
    assert_eq!(refused.must(), []);

    only_admins_manage_resources_and_nobody_their_status(&t);

    t.operator().stop().must();
    helm("uninstall hrr").ok();
    assert!(t.get("crd", hrr_crd::CRD_NAME)["metadata"]["deletionTimestamp"].is_null());
    assert!(t.exists("hrr", "other") && t.exists("ConfigMap", "b"));
}

fn only_admins_manage_resources_and_nobody_their_status(t: &Test) {
    t.account("admin", "RoleBinding", "admin");
    t.account("editor", "RoleBinding", "edit");
    let may = |account: &str, verb: &str, subresource: &str| {
        let action = json!({
            "verb": verb, "group": hrr_crd::GROUP, "resource": "helmrenderedreleases", "subresource": subresource,
        });
        t.may(account, action).must()
    };
    for verb in ["create", "update", "patch"] {
        assert!(
            may("admin", verb, "") && !may("admin", verb, "status") && !may("editor", verb, "")
        );
    }
}

/// Every word of every query is PromQL, or a metric or label that this query's metrics have.
fn queries_name_only_what_is_served(served: &str) {
    const PROMQL: &str =
        "absent by count histogram_quantile increase max min min_over_time or rate sum time vector";
    fn words(text: &str) -> BTreeSet<&str> {
        let unquoted = text.split('"').step_by(2);
        let words =
            unquoted.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        words.filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())).collect()
    }
    let alerts: Value =
        serde_saphyr::from_str(&project_file("deploy/monitoring/alerts.yaml")).unwrap();
    let dashboard: Value =
        serde_json::from_str(&project_file("deploy/monitoring/dashboard.json")).unwrap();
    let rules = items(&alerts["groups"]).flat_map(|group| items(&group["rules"]));
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = rules.chain(targets).map(|it| it["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 10);

    for query in queries {
        let used = words(query);
        let is_used =
            |line: &&str| line.split(['{', ' ']).next().is_some_and(|name| used.contains(name));
        let known: BTreeSet<_> =
            served.lines().filter(is_used).flat_map(words).chain(words(PROMQL)).collect();
        assert!(used.is_subset(&known), "{query} names {:?}", used.difference(&known));
    }

    let manual = project_file("docs/monitoring.md");
    for name in served.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert_mentions(&manual, &[name]);
    }
}

#[test]
#[ignore = "needs HRR_TEST_CORPUS"]
fn the_example_account_is_enough_for_the_public_chart_of_vcluster() {
    let t = Test::new();
    t.apply_yaml(&project_file("deploy/examples/deployer.yaml"));
    let spec = json!({"serviceAccountName": "deployer"});
    t.install("vc", &corpus_chart("vcluster-0.19.6"), spec).wait_revision(1);
}
