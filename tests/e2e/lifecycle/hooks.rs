//! Hooks run when, and as, Helm runs them.

use super::*;

#[test]
fn hooks_run_by_weight_around_the_objects_and_follow_their_delete_policies() {
    let t = Test::new();
    let weighted = |name: &str, weight, policy| {
        let annotations = [
            ("helm.sh/hook", "pre-install,pre-upgrade"),
            ("helm.sh/hook-weight", weight),
            ("helm.sh/hook-delete-policy", policy),
        ];
        annotated(&config_map(name, ""), &annotations)
    };
    let manifests = [
        &*weighted("third", "10", "hook-succeeded"),
        &weighted("first", "-1", "hook-succeeded"),
        &weighted("second", "2", "before-hook-creation"),
        &config_map("main", "{{ .Chart.Version }}"),
        &hook(&config_map("installed", ""), "post-install"),
        &hook(&config_map("upgraded", ""), "post-upgrade"),
        &hook(&config_map("leaving", ""), "pre-delete"),
        &hook(&config_map("left", ""), "post-delete"),
    ];
    let release = t.install("web", &chart("1.0.0", &manifests), json!({}));
    release.wait_ready(1);
    release.upgrade(&chart("2.0.0", &manifests)).wait_ready(2);
    release.delete().wait_gone();

    let expected = [
        "patch first, patch second, patch third, delete third, delete first, patch main, patch installed",
        "patch first, delete second, patch second, patch third, delete third, delete first, patch main, patch upgraded",
        "patch leaving, delete main, patch left",
    ];
    assert_eq!(written(&t, &["configmaps"]).join(", "), expected.join(", "));
}

#[test]
fn a_pre_upgrade_job_runs_once_at_the_upgrade_and_is_awaited() {
    let t = Test::new();
    let migrate = hook(&job("migrate", "testbed/hold"), "pre-upgrade");
    let manifests = [&*migrate, &config_map("main", "{{ .Chart.Version }}")];
    let release = t.install("web", &chart("1.0.0", &manifests), json!({}));
    release.wait_ready(1);
    t.delete("ConfigMap", "main");
    release.wait_event("DriftRepaired");
    assert!(!t.exists("Job", "migrate"));

    release.upgrade(&chart("2.0.0", &manifests));
    assert_mentions(&release.wait_reason("HookRunning"), &["pre-upgrade", "migrate"]);
    assert_eq!(t.value("main"), "1.0.0");
    t.steer_pods("job-name=migrate", "normal");
    release.wait_ready(2);
    release.reconcile().wait_ready(2);
    assert_eq!(t.value("main"), "2.0.0");
    assert_eq!(creations(&t, "jobs", "migrate"), 1);
}

#[test]
fn a_failed_hook_gives_its_exit_code_and_stops_the_install() {
    let t = Test::new();
    let annotations =
        [("helm.sh/hook", "pre-install"), ("helm.sh/hook-delete-policy", "hook-failed")];
    let failing = annotated(&job("setup", "testbed/exit-3"), &annotations);
    let main = config_map("main", "");
    let release = t.install("web", &chart("1.0.0", &[&failing, &main]), json!({"timeout": "1h"}));
    assert_mentions(&release.wait_reason("HookFailed"), &["Job", "setup", "exit code 3"]);
    assert!(written(&t, &["jobs"]).contains(&"delete setup".into()));
    assert!(!t.exists("ConfigMap", "main"));

    // The release was never deployed, so the next chart gets its install hooks too.
    let mended = hook(&pod("setup", "setup"), "pre-install");
    release.upgrade(&chart("1.0.1", &[&mended, &main])).wait_ready(2);
    assert_eq!(t.get("Pod", "setup")["status"]["phase"], "Succeeded");
    assert_eq!(release.history(), ["1 failed", "2 deployed"]);
}

#[test]
fn a_hook_that_cannot_start_says_why_and_gives_way_to_a_new_spec() {
    let t = Test::new();
    let account = json!({"spec": {"template": {"spec": {"serviceAccountName": "nobody"}}}});
    let stuck = with(&hook(&job("setup", "setup"), "post-install"), account);
    let release = t.install("web", &chart("1.0.0", &[&stuck]), json!({"timeout": "1h"}));
    assert_eq!(wait_unready(&release, &["setup", "nobody", "not found"]), "HookRunning");
    release.upgrade(&chart("1.0.1", &[&config_map("main", "")])).wait_ready(2);
}

#[test]
fn a_hook_that_outlasts_the_timeout_fails_the_revision() {
    let t = Test::new();
    let slow = hook(&pod("slow", "testbed/hold"), "pre-install");
    let release = t.install("web", &chart("1.0.0", &[&slow]), json!({"timeout": "2s"}));
    assert_mentions(&release.wait_reason("TimedOut"), &["pre-install", "slow"]);
}

#[test]
fn a_hook_with_a_ttl_of_zero_is_judged_by_how_it_ended() {
    let t = Test::new();
    let app = |image| chart("1.0.0", &[&fleeting(&hook(&job("setup", image), "pre-install"))]);
    let good = t.install("good", &app("setup"), json!({}));
    let other = t.neighbour();
    let bad = other.install("bad", &app("testbed/exit-4"), json!({}));
    assert_mentions(&bad.wait_reason("HookFailed"), &["exit code 4"]);
    good.wait_ready(1);
    t.wait_gone("Job", "setup");
    assert_eq!(creations(&t, "jobs", "setup"), 1);
}

#[test]
fn a_restart_repeats_no_hook_and_no_expired_job() {
    let t = Test::private();
    let manifests = [
        &*hook(&pod("a-done", "setup"), "pre-install"),
        &fleeting(&hook(&job("b-running", "testbed/hold"), "pre-install")),
        &fleeting(&job("once", "setup")),
    ];
    let release = t.install("web", &chart("1.0.0", &manifests), json!({}));
    wait_unready(&release, &["b-running"]);
    t.operator().stop().must();
    t.steer_pods("job-name=b-running", "normal");
    t.wait("Job", "b-running", |job| condition(job, "Complete")["status"] == "True");
    t.operator().start().must();
    release.wait_ready(1);
    t.wait_gone("Job", "b-running");
    t.wait_gone("Job", "once");

    t.restart_operator();
    release.reconcile().wait_ready(1);
    for (resource, name) in [("pods", "a-done"), ("jobs", "b-running"), ("jobs", "once")] {
        assert_eq!(creations(&t, resource, name), 1, "{name}");
    }
}

#[test]
fn helm_test_runs_the_tests_in_our_record_and_changes_nothing() {
    let t = Test::new();
    let manifests = [
        &*config_map("main", "{{ randAlphaNum 8 }}"),
        &hook(&pod("check", "check"), "test"),
        &hook(&pod("other", "check"), "test"),
    ];
    let release = t.install("web", &chart("1.0.0", &manifests), json!({}));
    release.wait_ready(1);
    assert!(!t.exists("Pod", "check"));
    let before = t.value("main");
    // With a filter, Helm stores the record without the other hooks while the test runs.
    for (helm, args) in
        [(Helm::V3, "test web"), (Helm::V4, "test web"), (Helm::V4, "test web --filter name=check")]
    {
        assert_mentions(&t.helm_as(helm, args).ok(), &["check", "Succeeded"]);
        t.delete("ConfigMap", "main");
        t.wait_present("ConfigMap", "main");
        release.wait_ready(1);
        assert_eq!(t.value("main"), before);
        assert_eq!(release.history(), ["1 deployed"]);
    }
}
