//! What an editor or a neighbour can and cannot get out of the operator.

use hrr_release::Record;
use k8s_openapi::api::core::v1::Secret;

use crate::support::*;

const RECORD: &str = "sh.helm.release.v1.app.v1";

fn cluster_role(name: &str) -> String {
    format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata:\n  name: {name}\n"
    )
}

/// Rewrites the first record's content and labels, as any editor of the namespace can.
fn forge(t: &Test, change: impl FnOnce(&mut Record)) {
    let secret: Secret = serde_json::from_value(t.get("Secret", RECORD)).unwrap();
    let mut record = Record::from_secret(&secret).unwrap();
    change(&mut record);
    let forged = record.to_secret(jiff::Timestamp::now()).unwrap();
    let metadata = json!({"labels": forged.metadata.labels, "annotations": null});
    t.patch("Secret", RECORD, json!({"metadata": metadata, "data": forged.data}));
}

#[test]
fn a_forged_manifest_or_hook_is_never_applied() {
    let t = Test::new();
    let (loot, victim) = (format!("{}-loot", t.ns), format!("{}-victim", t.ns));
    t.apply_yaml(&cluster_role(&victim));
    let app = t.install(
        "app",
        &chart("1.0.0", &[&config_map("own", "a")]),
        json!({"serviceAccountName": t.deployer()}),
    );
    app.wait_ready(1);
    let forgery = |record: &mut Record| {
        record.manifest += &format!("---\n{}---\n{}", cluster_role(&loot), cluster_role(&victim));
        let hook = json!({"name": loot, "kind": "ClusterRole", "manifest": cluster_role(&loot), "events": ["pre-delete"]});
        record.hooks.push(serde_json::from_value(hook).unwrap());
    };

    forge(&t, forgery);
    app.wait_event("Adopted");
    assert!(!t.helm("get manifest app").ok().contains("ClusterRole"));
    app.change(json!({"suspend": true})).wait_condition("Suspended", "True");
    forge(&t, forgery);
    app.delete().wait_gone();

    assert!(
        !t.exists("ClusterRole", &loot)
            && t.exists("ClusterRole", &victim)
            && !t.exists("ConfigMap", "own")
    );
}

#[test]
fn a_forged_uninstall_deletes_nothing() {
    let t = Test::new();
    let chart = chart("1.0.0", &[&cluster_role(&t.ns)]);
    let app = t.install("app", &chart, json!({"serviceAccountName": t.deployer()}));
    app.wait_ready(1);

    forge(&t, |record| record.info.status = hrr_release::Status::Uninstalled);

    app.wait_uninstalled();
    assert!(t.exists("ClusterRole", &t.ns));
}

#[test]
fn a_forged_uninstall_of_a_failed_install_deletes_nothing_outside_the_namespace() {
    let t = Test::new();
    let hook = hook(&job("check", "testbed/exit-1"), "post-install");
    let app = t.install(
        "app",
        &chart("1.0.0", &[&cluster_role(&t.ns), &hook]),
        json!({"serviceAccountName": t.deployer()}),
    );
    app.wait_reason("HookFailed");
    app.change(json!({"suspend": true})).wait_condition("Suspended", "True");
    app.wait_history(&["1 failed"]);

    forge(&t, |record| record.info.status = hrr_release::Status::Uninstalled);

    app.wait(|app| {
        condition(app, "Ready")["reason"] == "Uninstalled"
            && app["status"]["ledger"]["attempt"].is_null()
    });
    assert!(t.exists("ClusterRole", &t.ns));
}

#[test]
fn spoiling_the_record_gets_no_plan_past_its_approval() {
    let t = Test::new();
    let optional = config_map("own", "a") + "{{- if not .Values.drop }}\n  other: b\n{{- end }}";
    let app = t.install("app", &chart("1.0.0", &[&optional]), json!({}));
    app.wait_ready(1);
    app.change(json!({"approval": "Manual", "values": "drop: true"}))
        .wait_reason("AwaitingApproval");

    forge(&t, |record| record.manifest.clear());

    app.reconcile().wait_reason("AwaitingApproval");
    assert_eq!(t.get("ConfigMap", "own")["data"]["other"], "b");
}

#[test]
fn lookups_cannot_fill_the_operators_memory() {
    let t = Test::new();
    let long = r#"{{ $_ := lookup (repeat 10000000 "x") "Kind" "" "" }}"#;
    let many =
        r#"{{ range until 5000 }}{{ $_ := lookup "example.com/v1" (toString .) "" "" }}{{ end }}"#;
    for (name, template, limit) in [("long", long, "1024 bytes"), ("many", many, "1000 lookups")] {
        let app =
            t.install(name, &Chart::new(name, "1.0.0").template("0.yaml", template), json!({}));
        assert_mentions(&app.wait_reason("RenderFailed"), &[limit]);
        app.delete();
    }
}

#[test]
fn forged_random_values_are_never_rendered() {
    let t = Test::new();
    let template =
        r#"{{ randAlpha 12 }} {{ (lookup "v1" "ConfigMap" .Release.Namespace "switch").data }}"#;
    let app = t.install("app", &chart("1.0.0", &[&config_map("own", template)]), json!({}));
    app.wait_ready(1);
    let before = t.value("own").as_str().unwrap().to_owned();
    let memo =
        t.list("Secret", "").into_iter().find(|secret| secret["type"] == "hrr.dev/memo").unwrap();
    let memo: Secret = serde_json::from_value(memo).unwrap();
    let (key, stored) = memo.data.unwrap().pop_first().unwrap();
    let forged = String::from_utf8(stored.0).unwrap().replace(&before[..12], "forged");
    assert_mentions(&forged, &["forged"]);

    t.patch("Secret", &memo.metadata.name.unwrap(), json!({"stringData": {key: forged}}));
    t.store("ConfigMap", "switch", json!({"a": "b"}));

    assert_mentions(&app.wait_reason("AwaitingApproval"), &["random values"]);
    assert_eq!(t.value("own"), before);
}

#[test]
fn a_forged_status_reaches_nothing_beyond_the_identity() {
    let (t, other) = (Test::private(), "elsewhere");
    t.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other}}));
    let marks = json!({"meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": t.ns});
    t.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "victim", "namespace": other, "annotations": marks}}));
    let app = t.install("app", &chart("1.0.0", &[&config_map("own", "a")]), json!({}));
    app.wait_ready(1);

    t.operator().stop().must();
    let victim =
        json!({"apiVersion": "v1", "kind": "Secret", "namespace": other, "name": "victim"});
    t.patch(
        "hrr",
        "app/status",
        json!([{"op": "add", "path": "/status/objects/-", "value": victim}]),
    );
    app.delete();
    t.operator().start().must();

    assert_mentions(
        &app.wait_reason("Forbidden"),
        &["grant get on secrets", "deletionPolicy: Orphan"],
    );
    assert!(t.api().get("Secret", other, "victim").must().is_some());
    assert!(t.calls().iter().all(|call| call.namespace != other || call.acting_as.is_some()));
}

#[test]
fn references_hooks_and_dependencies_take_the_releases_own_permission() {
    let (t, other) = (Test::new(), Test::new());
    let plain = chart("1.0.0", &[&config_map("own", "a")]);
    other.install("database", &plain, json!({})).wait_ready(1);
    t.store("Secret", "private", json!({"values.yaml": "a: 1"}));
    // It may keep records, and do nothing else with Secrets.
    t.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": t.ns},
        "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "create"]}]}));
    t.account("narrow", "RoleBinding", &t.ns);
    let elsewhere = config_map("planted", "a")
        .replace("metadata:\n", &format!("metadata:\n  namespace: {}\n", other.ns));
    let hooked =
        Chart::new("hooked", "1.0.0").template("hook.yaml", hook(&elsewhere, "post-install"));
    let cases = [
        (
            "values",
            &plain,
            json!({"serviceAccountName": "narrow", "valuesFrom": [{"kind": "Secret", "name": "private", "optional": true}]}),
            "get on secrets",
        ),
        (
            "credentials",
            &plain,
            json!({"serviceAccountName": "narrow", "source": {"secretRef": {"name": "private"}}}),
            "get on secrets",
        ),
        (
            "dependent",
            &plain,
            json!({"dependsOn": [{"name": "database", "namespace": other.ns}]}),
            "get on helmrenderedreleases",
        ),
        ("hooked", &hooked, json!({}), "on configmaps"),
    ];
    for (name, chart, spec, grant) in cases {
        let app = t.install(name, chart, spec);
        assert_mentions(&app.wait_reason("Forbidden"), &["grant", grant]);
        assert_eq!(app.history(), [""; 0], "{name}");
        app.delete();
    }
    assert!(!other.exists("ConfigMap", "planted"));
}

#[test]
fn a_runaway_template_fails_while_another_release_installs() {
    let (t, other) = (Test::new(), Test::new());
    let runaway = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}";
    let stuck = t.install("runaway", &chart("1.0.0", &[runaway]), json!({}));

    other.install("app", &chart("1.0.0", &[&config_map("own", "a")]), json!({})).wait_ready(1);

    assert_mentions(&stuck.wait_reason("RenderFailed"), &["0.yaml", "budget"]);
    stuck.delete();
}
