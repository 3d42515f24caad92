//! Deleting a resource: in order, and never for ever.

use super::*;

const WEBHOOK: &str = "ValidatingWebhookConfiguration";

/// A controller, its webhook for these operations, and an object that has the controller's finalizer.
fn operator_chart(t: &Test, operations: &[&str]) -> Chart {
    let finalizers = json!({"metadata": {"finalizers": ["example.com/clean-up"]}});
    let manifests = [
        &*widget_crd(&t.group(), &[]),
        &with(&widget(&t.group(), "one", "{}"), finalizers),
        &dead_webhook(t, rule(&t.group(), "widgets", operations)).to_string(),
        &deployment("controller", "controller"),
    ];
    chart("1.0.0", &manifests)
}

#[test]
fn custom_objects_go_first_and_are_awaited_then_webhooks_then_workloads() {
    let t = Test::new();
    let spec = json!({"serviceAccountName": t.deployer()});
    let release = t.install("web", &operator_chart(&t, &["CONNECT"]), spec);
    release.wait_ready(1);
    release.delete();
    assert_eq!(wait_unready(&release, &["Widget", "example.com/clean-up"]), "Uninstalling");
    assert!(t.exists(WEBHOOK, &t.ns) && t.exists("Deployment", "controller"));

    t.patch(&format!("{}/v1/Widget", t.group()), "one", json!({"metadata": {"finalizers": null}}));
    release.wait_gone();
    let is_ours = |call: &Call| {
        call.verb == "delete" && call.acting_as.as_ref().is_some_and(|user| user.contains(&t.ns))
    };
    let deletions = t.cluster().calls(is_ours).must().into_iter().map(|call| call.resource);
    assert_eq!(
        deletions.collect::<Vec<_>>(),
        ["widgets", "validatingwebhookconfigurations", "deployments", "secrets"]
    );
}

#[test]
fn a_dead_webhook_and_a_stuck_finalizer_delay_an_uninstall_only_for_the_timeout() {
    let t = Test::new();
    let spec = json!({"serviceAccountName": t.deployer()});
    let release = t.install("web", &operator_chart(&t, &["DELETE"]), spec);
    release.wait_ready(1);
    let path = t.api().path(&format!("{}/v1/Widget", t.group()), &t.ns, "one").must();
    eventually(|| {
        ensure!(t.api().delete(&path, &json!({"dryRun": ["All"]}))?.status == 500, "no outage yet");
        Ok(())
    });
    release.change(json!({"timeout": "2s"})).delete().wait_gone();
    assert_mentions(
        &release.wait_event("UninstallIncomplete"),
        &["Widget", "example.com/clean-up"],
    );
    assert!(!t.exists(WEBHOOK, &t.ns) && !t.exists("Deployment", "controller"));
}

#[test]
fn a_dependent_goes_before_what_it_depends_on() {
    let t = Test::new();
    let db = t.install("db", &chart("1.0.0", &[&config_map("db", "")]), json!({}));
    let farewell = hook(&pod("farewell", "testbed/hold"), "pre-delete");
    let web = t.install("web", &chart("2.0.0", &[&farewell, &config_map("web", "")]), json!({}));
    db.wait_ready(1);
    web.wait_ready(1);
    web.change(json!({"dependsOn": [{"name": "db"}]})).wait_ready(1);

    web.delete();
    db.delete();
    assert_eq!(wait_unready(&db, &["/web", "depends on"]), "Uninstalling");
    t.steer_pods("pod=farewell", "normal");
    db.wait_gone();
    assert_eq!(written(&t, &["configmaps"])[2..], ["delete web", "delete db"]);
}

#[test]
fn what_asks_to_be_kept_outlives_a_prune_and_an_uninstall_without_the_source() {
    let t = Test::new();
    let [dropped, kept] = ["dropped", "kept"]
        .map(|name| annotated(&config_map(name, ""), &[("helm.sh/resource-policy", "keep")]));
    let [main, pruned] = ["main", "pruned"].map(|name| config_map(name, ""));
    let release = t.install("web", &chart("1.0.0", &[&main, &pruned, &dropped, &kept]), json!({}));
    release.wait_ready(1);
    release.upgrade(&chart("2.0.0", &[&main, &kept])).wait_ready(2);
    t.repository.take_down();
    release.reconcile().wait_condition("SourceAvailable", "False");
    release.delete().wait_gone();

    let exists = ["main", "pruned", "dropped", "kept"].map(|name| t.exists("ConfigMap", name));
    assert_eq!(exists, [false, false, true, true]);
    assert!(release.history().is_empty());
}

#[test]
fn a_forbidden_uninstall_stays_and_orphan_is_the_way_out() {
    let t = Test::new();
    t.account("limited", "RoleBinding", "admin");
    let app = chart("1.0.0", &[&config_map("main", "")]);
    let release = t.install("web", &app, json!({"serviceAccountName": "limited"}));
    release.wait_ready(1);
    t.delete("RoleBinding", &format!("{}-limited-admin", t.ns));
    eventually(|| {
        ensure!(condition(&release.reconcile().get(), "Ready")["reason"] == "Forbidden", "allowed");
        Ok(())
    });
    release.delete();
    assert_eq!(wait_unready(&release, &["deletionPolicy: Orphan"]), "Forbidden");

    release.change(json!({"deletionPolicy": "Orphan"})).wait_gone();
    assert!(t.exists("ConfigMap", "main"));
    assert_eq!(release.history(), ["1 deployed"]);
}

#[test]
fn a_failed_pre_delete_hook_stops_the_uninstall_until_helm_skips_it() {
    let t = Test::new();
    let backup = hook(&pod("backup", "testbed/exit-2"), "pre-delete");
    let release = t.install("web", &chart("1.0.0", &[&backup, &config_map("main", "")]), json!({}));
    release.wait_ready(1);
    release.delete();
    assert_eq!(wait_unready(&release, &["backup", "exit code 2", "Orphan"]), "HookFailed");
    assert!(t.exists("ConfigMap", "main"));
    t.helm("uninstall web --no-hooks").ok();
    release.wait_gone();
    assert!(!t.exists("ConfigMap", "main"));
}

#[test]
fn a_namespace_goes_promptly_with_its_account_and_binding_and_what_is_left_is_reported() {
    let (t, outside) = (Test::new(), Test::new());
    t.account("limited", "RoleBinding", "admin");
    outside.apply(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "guest"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": t.ns, "name": "limited"}],
    }));
    let far = with(&config_map("far", ""), json!({"metadata": {"namespace": outside.ns}}));
    let farewell = hook(&pod("farewell", "testbed/hold"), "pre-delete");
    let app = chart("1.0.0", &[&config_map("near", ""), &far, &farewell]);
    let release = t.install("web", &app, json!({"serviceAccountName": "limited", "timeout": "1h"}));
    let plain = chart(
        "2.0.0",
        &[&config_map("plain", ""), &hook(&pod("bye", "testbed/hold"), "pre-delete")],
    );
    t.install("plain", &plain, json!({"timeout": "1h"})).wait_ready(1);
    release.wait_ready(1);
    // The namespace's contents go in no set order. This is the worst one.
    t.delete("RoleBinding", &format!("{}-limited-admin", t.ns));
    t.delete("Namespace", &t.ns);
    t.wait_gone("Namespace", &t.ns);

    assert!(outside.exists("ConfigMap", "far"));
    eventually(|| {
        let events = t.api().list("v1/Event", "hrr-system", "")?;
        let left = format!("ConfigMap {}/far", outside.ns);
        let reports = |event: &Value| {
            event["reason"] == "UninstallIncomplete" && event["message"].to_string().contains(&left)
        };
        ensure!(events.iter().any(reports), "not reported in {events:?}");
        Ok(())
    });
    let mut own =
        t.calls().into_iter().chain(outside.calls()).filter(|call| call.acting_as.is_none());
    assert!(own.all(|call| !["configmaps", "secrets"].contains(&&*call.resource)));
}

#[test]
fn an_uninstall_lists_the_records_from_storage_and_not_from_the_servers_cache() {
    let t = Test::new();
    let app = t.install("app", &chart("1.0.0", &[&config_map("app", "1")]), json!({}));
    app.wait_ready(1);
    let before = t.calls().len();
    app.delete().wait_gone();

    let mut lists = t.calls().split_off(before);
    lists.retain(|call| call.verb == "list" && call.resource == "secrets");
    assert!(lists.first().is_some_and(|list| !list.uri.contains("resourceVersion")), "{lists:#?}");
}
