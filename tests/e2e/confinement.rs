//! The operator acts for a release only by impersonation, and by default only inside the resource's namespace.

use crate::support::*;

/// Requests about what the charts here hold, or about Helm's records.
fn about_the_release(call: &Call) -> bool {
    ["configmaps", "deployments", "secrets"].contains(&call.resource.as_str())
}

#[test]
fn everything_for_a_release_is_read_and_written_as_its_identity() {
    let t = Test::new();
    t.account("builder", "RoleBinding", "edit");
    let looking = config_map(
        "{{ .Release.Name }}",
        r#"{{ lookup "v1" "Secret" .Release.Namespace "absent" | len }}"#,
    );
    let life = |name: &str, spec: Value| {
        let before = t.calls().len();
        let app = t.install(
            name,
            &chart("1.0.0", &[&looking, &deployment("{{ .Release.Name }}", "nginx")]),
            spec,
        );
        app.wait_ready(1);
        app.upgrade(&chart("2.0.0", &[&looking])).wait_ready(2);
        app.delete().wait_gone();
        let calls: Vec<_> =
            t.calls().split_off(before).into_iter().filter(about_the_release).collect();
        assert!(calls.iter().any(|call| call.name == "absent"), "the lookup is among the calls");
        assert!(calls.iter().all(|call| call.acting_as == calls[0].acting_as), "{calls:#?}");
        calls[0].acting_as.clone().expect("the operator acted as itself")
    };

    let default = life("plain", json!({}));
    assert!(default.contains(&t.ns) && !default.starts_with("system:serviceaccount:"), "{default}");
    assert_eq!(
        life("named", json!({"serviceAccountName": "builder"})),
        format!("system:serviceaccount:{}:builder", t.ns)
    );
}

#[test]
fn the_default_identity_cannot_write_to_another_namespace() {
    let (t, other) = (Test::new(), Test::new());
    // The other namespace has a default identity too, which must be a different one.
    other
        .install("theirs", &chart("1.0.0", &[&config_map("theirs", "x")]), json!({}))
        .wait_ready(1);
    let stray = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: stray, namespace: {}}}}}",
        other.ns
    );

    let by_template = t.install("by-template", &chart("1.0.0", &[&stray]), json!({}));
    let by_target = t.install(
        "by-target",
        &chart("2.0.0", &[&config_map("stray", "x")]),
        json!({"targetNamespace": other.ns}),
    );

    assert_mentions(&by_template.wait_reason("Forbidden"), &["configmaps", &other.ns]);
    assert_mentions(&by_target.wait_reason("Forbidden"), &[&other.ns]);
    assert!(!other.exists("ConfigMap", "stray"));
    assert_eq!(other.release("by-target").history(), [""; 0]);
}

#[test]
fn the_default_identity_cannot_look_up_another_namespaces_secret() {
    let (t, other) = (Test::new(), Test::new());
    other.apply_yaml("{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {value: swordfish}}");
    let lookup = format!(r#"{{{{ lookup "v1" "Secret" "{}" "password" | toJson }}}}"#, other.ns);

    let app = t.install("app", &chart("1.0.0", &[&config_map("copy", &lookup)]), json!({}));

    assert_mentions(&app.wait_reason("Forbidden"), &["secrets", &other.ns]);
    assert!(!t.exists("ConfigMap", "copy"));
}

#[test]
fn cluster_scoped_objects_need_a_service_account() {
    let t = Test::new();
    let role = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {}}}}}",
        t.ns
    );
    let app = t.install("app", &chart("1.0.0", &[&role]), json!({}));
    assert_mentions(&app.wait_reason("Forbidden"), &["clusterroles", "serviceAccountName"]);
    assert!(!t.exists("ClusterRole", &t.ns));

    app.change(json!({"serviceAccountName": t.deployer()})).wait_condition("Ready", "True");

    assert!(t.exists("ClusterRole", &t.ns));
}

#[test]
fn a_service_account_without_rights_gets_none_from_the_default_identity() {
    let t = Test::new();
    t.install("neighbour", &chart("1.0.0", &[&config_map("neighbour", "x")]), json!({}))
        .wait_ready(1);

    let app = t.install(
        "app",
        &chart("2.0.0", &[&config_map("settings", "x")]),
        json!({"serviceAccountName": "default"}),
    );

    assert_mentions(
        &app.wait_reason("Forbidden"),
        &[&format!("system:serviceaccount:{}:default", t.ns)],
    );
    assert!(!t.exists("ConfigMap", "settings"));
}

#[test]
fn an_account_that_does_not_exist_is_named_as_the_cause() {
    let t = Test::new();
    let spec = json!({"serviceAccountName": "builder"});
    let app = t.install("app", &chart("1.0.0", &[&config_map("app", "x")]), spec);
    let message = app.wait_reason("Forbidden");
    assert!(message.contains("ServiceAccount builder, which does not exist"), "{message}");
    t.account("builder", "RoleBinding", "edit");
    app.wait_ready(1);
}
