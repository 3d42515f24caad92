//! Awkward manifests and records, and the settings that say when and where a release is deployed.

use hrr_release::{Record, secret_name};

use super::*;

/// So many characters that gzip shrinks by a quarter at most.
fn noise(length: usize) -> String {
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/";
    let states = std::iter::successors(Some(1_u64), |state| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
    });
    states.take(length).map(|state| char::from(LETTERS[(state >> 58) as usize])).collect()
}

#[test]
fn what_only_helm_3_would_install_is_mended_with_a_warning_and_is_no_drift() {
    let t = Test::new();
    let env = json!([{"name": "MODE", "value": "first"}, {"name": "MODE", "value": "last"}]);
    let containers = json!([{"name": "main", "image": "web", "env": env, "colour": "red"}]);
    let spec = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    let secret = |keys| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": keys});
    let web = with(&deployment("web", "web"), spec);
    let first = secret(json!({"a": "alpha", "b": "bravo"})).to_string();
    let release = t.install("web", &chart("1.0.0", &[&web, &first]), json!({}));
    assert_mentions(&release.wait_ready(1)["status"]["warnings"].to_string(), &["env", "colour"]);
    release.wait_event("Mended");
    let container = &t.get("Deployment", "web")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(items(&container["env"]).last().unwrap()["value"], "last");

    let before = written(&t, &["deployments", "secrets"]);
    release.reconcile().wait_ready(1);
    assert_eq!(written(&t, &["deployments", "secrets"]), before);

    let second = secret(json!({"a": "alpha"})).to_string();
    release.upgrade(&chart("2.0.0", &[&web, &second])).wait_ready(2);
    assert_eq!(t.get("Secret", "keys")["data"], json!({"a": "YWxwaGE="}));
}

#[test]
fn a_record_with_removed_apis_is_upgraded_and_uninstalled() {
    let t = Test::new();
    let budget = |version: &str, name: &str| {
        format!(
            "{{apiVersion: policy/{version}, kind: PodDisruptionBudget, metadata: {{name: {name}}}, spec: {{minAvailable: 1}}}}"
        )
    };
    let policy = "apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\nmetadata:\n  name: old\n";
    let first = chart("1.0.0", &[&budget("v1", "stays"), &budget("v1", "goes")]);
    t.helm3(&format!("install web {}", t.chart_file(&first))).ok();
    // The record as it would be had the cluster been older then.
    let secret = t.get("Secret", &secret_name("web", 1));
    let mut record = Record::from_secret(&serde_json::from_value(secret).unwrap()).unwrap();
    record.manifest = record.manifest.replace("policy/v1,", "policy/v1beta1,") + "---\n" + policy;
    t.apply(json!(record.to_secret(jiff::Timestamp::now()).unwrap()));
    let before = t.uid("pdb", "stays");

    let second = chart("2.0.0", &[&budget("v1", "stays"), &hook(policy, "pre-delete")]);
    let release = t.install("web", &second, json!({}));
    release.wait_ready(2);
    assert_eq!(t.uid("pdb", "stays"), before);
    assert!(!t.exists("pdb", "goes"));
    release.delete().wait_gone();
    assert!(!t.exists("pdb", "stays"));
    assert_mentions(&release.wait_event("HookSkipped"), &["PodSecurityPolicy"]);
}

#[test]
fn a_large_chart_is_slimmed_and_a_manifest_that_cannot_fit_fails_before_any_write() {
    let t = Test::new();
    let large =
        |version, manifests: &[&str]| chart(version, manifests).file("blob", noise(1_200_000));
    let main = config_map("main", "{{ .Chart.Version }}");
    let release = t.install("web", &large("1.0.0", &[&main]), json!({}));
    release.wait_ready(1);
    assert_mentions(&t.helm("get manifest web").ok(), &["name: main"]);

    let blob = config_map("blob", r#"{{ .Files.Get "blob" }}"#);
    release.upgrade(&large("2.0.0", &[&main, &blob])).wait_reason("RecordFailed");
    assert_eq!(t.value("main"), "1.0.0");
    assert_eq!(release.history(), ["1 deployed"]);
}

#[test]
fn only_max_history_revisions_are_kept() {
    let t = Test::new();
    let app = chart("1.0.0", &[&config_map("main", "{{ .Values.n }}")]);
    let release = t.install("web", &app, json!({"maxHistory": 2}));
    release.wait_ready(1);
    for n in 2..=4 {
        release.change(json!({"valuesObject": {"n": n}})).wait_ready(n);
    }
    assert_eq!(release.history(), ["3 superseded", "4 deployed"]);
}

#[test]
fn a_missing_namespace_is_created_only_on_request() {
    let t = Test::new();
    let target = format!("{}-target", t.ns);
    let spec = json!({"targetNamespace": target, "serviceAccountName": t.deployer()});
    let release = t.install("web", &chart("1.0.0", &[&config_map("main", "")]), spec);
    assert_mentions(&release.wait_reason("NamespaceMissing"), &[&target, "createNamespace"]);
    release.change(json!({"createNamespace": true})).wait_ready(1);
    assert!(t.api().get("ConfigMap", &target, "main").must().is_some());

    release.delete().wait_gone();
    assert!(t.api().get("ConfigMap", &target, "main").must().is_none());
    assert_eq!(t.get("Namespace", &target)["status"]["phase"], "Active");
}

#[test]
fn a_suspended_release_is_neither_upgraded_nor_repaired() {
    let t = Test::new();
    let manifests = [&*config_map("main", "{{ .Chart.Version }}")];
    let release = t.install("web", &chart("1.0.0", &manifests), json!({}));
    release.wait_ready(1);
    release.change(json!({"suspend": true})).wait_condition("Suspended", "True");
    t.patch("ConfigMap", "main", json!({"data": {"value": "by hand"}}));
    release.upgrade(&chart("2.0.0", &manifests)).wait_condition("Drifted", "True");
    assert_eq!(t.value("main"), "by hand");
    assert_eq!(release.history(), ["1 deployed"]);

    release.change(json!({"suspend": false})).wait_ready(2);
    assert_eq!(t.value("main"), "2.0.0");
}

#[test]
fn a_release_waits_until_its_dependency_is_ready() {
    let t = Test::new();
    let app = chart("1.0.0", &[&config_map("main", "")]);
    let web = t.install("web", &app, json!({"dependsOn": [{"name": "db"}]}));
    assert_eq!(wait_unready(&web, &["db", "does not exist"]), "DependencyNotReady");
    let db = t.install("db", &chart("2.0.0", &[&pod("db", "testbed/hold")]), json!({}));
    db.wait_revision(1);
    wait_unready(&web, &["db", "is not ready"]);
    assert!(web.history().is_empty());
    t.steer_pods("pod=db", "normal");
    web.wait_ready(1);
}

#[test]
fn a_cycle_of_dependencies_is_reported_until_it_is_broken() {
    let t = Test::new();
    let app = chart("1.0.0", &[&config_map("{{ .Release.Name }}", "")]);
    let [a, b] = [("a", "b"), ("b", "a")]
        .map(|(name, other)| t.install(name, &app, json!({"dependsOn": [{"name": other}]})));
    let cycle = format!("{0}/a -> {0}/b -> {0}/a", t.ns);
    assert_mentions(&a.wait_reason("DependencyCycle"), &[&cycle]);
    b.wait_reason("DependencyCycle");
    b.change(json!({"dependsOn": null}));
    a.wait_ready(1);
}
