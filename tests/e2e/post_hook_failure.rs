//! An upgrade whose objects are applied and whose last hook fails.

use crate::support::*;

fn failing(event: &str) -> String {
    annotated(&job("check", "testbed/exit-1"), &[("helm.sh/hook", event)])
}

#[test]
fn a_retry_brings_back_a_deleted_object() {
    let t = Test::new();
    let app = t.install(
        "app",
        &chart("1.0.0", &[&config_map("needed", "a"), &failing("post-install")]),
        json!({}),
    );
    app.wait_reason("HookFailed");

    t.delete("ConfigMap", "needed");

    t.wait_present("ConfigMap", "needed");
    app.delete().wait_gone();
}

#[test]
fn what_the_failed_revision_keeps_survives_an_uninstall_by_helm() {
    let t = Test::new();
    let plain = config_map("precious", "a");
    let app = t.install("app", &chart("1.0.0", &[&plain, &config_map("other", "a")]), json!({}));
    app.wait_ready(1);
    let kept = annotated(&plain, &[("helm.sh/resource-policy", "keep")]);
    app.upgrade(&chart("2.0.0", &[&kept, &failing("post-upgrade")])).wait_reason("HookFailed");

    t.helm("uninstall app").ok();

    app.wait(|app| {
        condition(app, "Ready")["reason"] == "Uninstalled" && app["status"]["objects"].is_null()
    });
    assert!(t.exists("ConfigMap", "precious"));
}
