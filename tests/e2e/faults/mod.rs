//! Crashes of the operator, and an API server that fails it.

mod every_write;
mod throttling;

use crate::support::*;

fn app() -> Chart {
    chart("1.0.0", &[&config_map("settings", "{{ .Values.value }}")]).values("value: one")
}

/// Shows that the watches on objects, resources and records are all alive.
fn assert_follows_the_cluster(t: &Test, release: &Release<'_>) {
    t.patch("ConfigMap", "settings", json!({"data": {"value": "drifted"}}));
    t.wait("ConfigMap", "settings", |settings| settings["data"]["value"] == "one");
    release.change(json!({"values": "value: two"})).wait_ready(2);
    t.helm("uninstall web").ok();
    release.wait_reason("Uninstalled");
}

#[test]
fn a_restart_of_the_api_server_in_the_middle_of_a_hook_is_survived() {
    let t = Test::exclusive();
    let hook = hook(&job("migrate", "testbed/hold"), "pre-install");
    let release = t.install("web", &app().template("hook.yaml", hook), json!({}));
    release.wait_reason("HookRunning");
    let job = t.get("Job", "migrate");

    t.cluster().start_api_server().must();
    t.steer_pods("job-name=migrate", "normal");

    release.wait_ready(1);
    assert_eq!(t.uid("Job", "migrate"), job["metadata"]["uid"]);
    assert_eq!(release.history(), ["1 deployed"]);
    assert_follows_the_cluster(&t, &release);
}

#[test]
fn what_happens_while_watches_are_expired_is_not_missed() {
    let t = Test::exclusive();
    let other = chart("2.0.0", &[&config_map("gone", "one")]);
    t.repository.add(&other).must();
    let release = t.install("web", &app(), json!({}));
    let uninstalled = t.install("gone", &other, json!({}));
    release.wait_ready(1);
    uninstalled.wait_ready(1);

    // A watch starts again from the present, which it learns from a list of one object.
    t.proxy().inject(|request| {
        (request.is_watch() || request.target.ends_with("?limit=1")).then_some(Fault::Answer(500))
    });
    assert!(t.proxy().expire_watches() > 0);
    t.delete("ConfigMap", "settings");
    t.helm("uninstall gone").ok();
    t.proxy().heal();

    t.wait_present("ConfigMap", "settings");
    uninstalled.wait_reason("Uninstalled");
    assert!(!t.exists("ConfigMap", "gone"));
    assert_follows_the_cluster(&t, &release);
}
