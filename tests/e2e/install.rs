//! The main job: a resource becomes a Helm release, follows its spec, and goes when the resource does.

use crate::support::*;

#[test]
fn applying_the_example_installs_a_release_that_kubectl_and_helm_show() {
    let t = Test::new();
    t.repository.add(&hello()).must();
    let example = project_file("charts/hello.yaml");
    let file =
        t.file("hello.yaml", example.replace("https://charts.example.com", &t.repository.url()));

    t.kubectl(&format!("apply -f {file}")).ok();

    let hello = t.release("hello");
    hello.wait_ready(1);
    assert_eq!(t.get("Deployment", "hello")["status"]["availableReplicas"], 2);
    assert_eq!(
        t.get("ConfigMap", "hello")["data"]["index.html"],
        "<h1>Hello from hrr</h1><p>Kubernetes v1.34.3</p>"
    );
    eventually(|| {
        hello
            .events()
            .iter()
            .find(|(reason, _)| reason.contains("Install"))
            .map(drop)
            .context("no event")
    });

    let table = t.kubectl("get hrr").ok();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "CHART", "VERSION", "REVISION", "READY", "MESSAGE", "AGE"]);
    assert_eq!(rows[1][..5], ["hello", "hello", "0.1.0", "1", "True"]);

    let listed = &t.helm("list -o json").json()[0];
    assert_eq!(
        ["name", "chart", "status"].map(|field| &listed[field]),
        ["hello", "hello-0.1.0", "deployed"]
    );
    assert_mentions(
        &t.helm("get notes hello").ok(),
        &[&format!("port-forward -n {} service/hello", t.ns)],
    );
}

#[test]
fn objects_and_manifest_are_those_of_a_real_helm_install() {
    let (ours, helms) = (Test::new(), Test::new());
    let hello = hello();

    ours.install("web", &hello, json!({"values": "greeting: <Hi>"})).wait_ready(1);
    helms.helm(&format!("install web {} --set greeting=<Hi>", helms.chart_file(&hello))).ok();

    for query in ["get manifest web", "get values web", "get values web --all"] {
        assert_eq!(ours.helm(query).ok(), helms.helm(query).ok(), "{query}");
    }
    for (kind, body) in [("ConfigMap", "data"), ("Deployment", "spec")] {
        let (our, helm) = (ours.get(kind, "web"), helms.get(kind, "web"));
        assert_eq!(our[body], helm[body]);
        assert_eq!(our["metadata"]["labels"], helm["metadata"]["labels"]);
        assert_eq!(our["metadata"]["annotations"]["meta.helm.sh/release-name"], "web");
        assert_eq!(our["metadata"]["annotations"]["meta.helm.sh/release-namespace"], ours.ns);
    }
}

#[test]
fn values_object_overrides_values_which_override_the_chart() {
    let t = Test::new();
    let chart = chart("1.0.0", &[&config_map("seen", "{{ toJson .Values }}")])
        .values("a: chart\nb: chart\nc: chart\nlimits: {cpu: 1, memory: 1Gi}");

    let spec =
        json!({"values": "b: text\nc: text\nlimits: {cpu: null}", "valuesObject": {"c": "object"}});
    t.install("app", &chart, spec).wait_ready(1);

    let expected = r#"{"a":"chart","b":"text","c":"object","limits":{"memory":"1Gi"}}"#;
    assert_eq!(t.value("seen"), expected);
}

#[test]
fn crds_come_first_then_the_record_then_objects_in_helms_order() {
    let t = Test::new();
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}";
    let widget = widget(&t.group(), "web", "{size: large}");
    let chart = chart(
        "1.0.0",
        &[&widget, &deployment("web", "nginx"), &service("web"), &config_map("web", "x"), account],
    )
    .file("crds/widget.yaml", widget_crd(&t.group(), &["size"]));

    t.install("app", &chart, json!({"serviceAccountName": t.deployer()})).wait_ready(1);

    let deployer = format!("system:serviceaccount:{}:deployer", t.ns);
    let writes = t
        .cluster()
        .calls(|call| call.is_write() && call.acting_as.as_ref() == Some(&deployer))
        .must();
    let mut order: Vec<_> = writes.iter().map(|call| call.resource.as_str()).collect();
    order.dedup();
    assert_eq!(
        order,
        [
            "customresourcedefinitions",
            "secrets",
            "serviceaccounts",
            "configmaps",
            "services",
            "deployments",
            "widgets",
            "secrets"
        ]
    );
    assert_eq!(t.get(&format!("widgets.{}", t.group()), "web")["spec"]["size"], "large");
    let managers = &t.get("ConfigMap", "web")["metadata"]["managedFields"];
    assert_eq!([&managers[0]["manager"], &managers[0]["operation"]], ["helm", "Apply"]);
}

#[test]
fn a_change_of_spec_upgrades_and_prunes() {
    let t = Test::new();
    let kept =
        config_map("kept", "{{ .Values.text }} {{ .Release.Revision }} {{ .Release.IsUpgrade }}");
    let first = chart(
        "1.0.0",
        &[&annotated(&kept, &[("old", "yes")]), &config_map("dropped", "x"), &service("web")],
    );
    let app = t.install("app", &first, json!({"valuesObject": {"text": "one"}}));
    app.wait_ready(1);
    let original = t.get("ConfigMap", "kept");
    assert_eq!(original["data"]["value"], "one 1 false");

    app.change(json!({"valuesObject": {"text": "two"}})).wait_ready(2);
    assert_eq!(t.value("kept"), "two 2 true");

    app.upgrade(&chart("2.0.0", &[&kept, &config_map("added", "x")])).wait_ready(3);
    let upgraded = t.get("ConfigMap", "kept");
    assert_eq!(upgraded["metadata"]["uid"], original["metadata"]["uid"]);
    assert_eq!(upgraded["metadata"]["annotations"]["old"], Value::Null);
    assert!(t.exists("ConfigMap", "added"));
    assert!(!t.exists("ConfigMap", "dropped") && !t.exists("Service", "web"));
    assert_eq!(app.history(), ["1 superseded", "2 superseded", "3 deployed"]);
}

#[test]
fn an_unchanged_resource_causes_no_write_even_after_a_restart() {
    let t = Test::private();
    let app = t.install(
        "app",
        &chart("1.0.0", &[&deployment("web", "nginx"), &service("web")]),
        json!({}),
    );
    app.wait_ready(1);
    t.operator().stop().must();

    let writes = t.writes_during(|| {
        t.operator().start().must();
        // Its first reconcile after the start is the one under test.
        eventually(|| {
            t.metrics().contains(&t.ns).then_some(()).context("the release is not in the metrics")
        });
    });
    assert_eq!(writes, []);

    let writes = t.writes_during(|| app.annotate("example.com/note", "hello").reconcile());
    let resources: Vec<_> = writes.iter().map(|call| call.resource.as_str()).collect();
    assert_eq!(
        resources,
        ["helmrenderedreleases/status"],
        "only the request's acknowledgement is written"
    );
    assert_eq!(app.history(), ["1 deployed"]);
}

#[test]
fn deleting_the_resource_uninstalls_the_release_and_nothing_else() {
    let t = Test::new();
    t.apply_yaml(&config_map("bystander", "x"));
    let app = t.install(
        "app",
        &chart("1.0.0", &[&deployment("web", "nginx"), &config_map("web", "x")]),
        json!({}),
    );
    app.wait_ready(1);
    app.change(json!({"values": "unused: true"})).wait_ready(2);

    app.delete().wait_gone();

    assert!(!t.exists("Deployment", "web") && !t.exists("ConfigMap", "web"));
    assert_eq!(app.history(), [""; 0]);
    assert!(t.exists("ConfigMap", "bystander"));
    eventually(|| {
        t.list("Pod", "").is_empty().then_some(()).context("the Deployment's pod was orphaned")
    });
}
