//! A CLI's upgrade or rollback succeeds, and stays until the hold ends.

use super::*;

#[test]
fn an_upgrade_or_rollback_by_hand_is_held_until_the_spec_changes_or_a_reconcile_is_asked_for() {
    for helm in Helm::BOTH {
        let t = Test::new();
        let release = t.install("web", &app(), json!({}));
        release.wait_ready(1);

        t.helm_as(helm, &format!("upgrade web {} --set value=mine", t.chart_file(&app()))).ok();
        assert_mentions(&release.wait_reason("Overridden"), &["hrr.dev/reconcile-at"]);
        release.wait_revision(2);
        assert_eq!(t.value("web"), "mine");

        release.change(json!({"values": "value: two"})).wait_ready(3);
        assert_eq!(objects(&t), ["web", "web-two"]);

        let writes = release_writes(&t);
        t.helm_as(helm, "rollback web 1").ok();
        release.wait_reason("Overridden");
        assert_eq!(t.value("web"), "one");
        t.helm_as(helm, "rollback web 2").ok();
        release.wait_revision(5);
        assert_eq!(objects(&t), ["web", "web-mine"]);
        assert_eq!(release_writes(&t), writes);

        release.reconcile().wait_ready(6);
        assert_eq!(objects(&t), ["web", "web-two"]);
        assert_eq!(t.value("web"), "two");
    }
}

#[test]
fn revert_undoes_an_upgrade_and_an_uninstall_with_no_hold() {
    let t = Test::new();
    let release = t.install("web", &app(), json!({"onExternalChange": "Revert"}));
    release.wait_ready(1);

    t.helm3(&format!("upgrade web {} --set value=mine", t.chart_file(&app()))).ok();
    release.wait_ready(3);
    assert_eq!(objects(&t), ["web", "web-one"]);
    assert_eq!(t.value("web"), "one");
    release.wait_event("Reverting");

    t.helm("uninstall web").ok();
    release.wait_ready(1);
    assert_eq!(objects(&t), ["web", "web-one"]);
    assert_eq!(release.history(), ["1 deployed"]);
}

#[test]
fn a_pending_record_of_a_cli_that_died_gets_the_timeout_and_is_then_closed() {
    let t = Test::new();
    let release = t.install("web", &app(), json!({"timeout": "1h"}));
    release.wait_ready(1);
    let file = t.chart_file(&app().template("hook.yaml", stuck_hook("pre-upgrade")));
    let upgrade = format!("upgrade web {file} --set value=mine");
    let mut helm = t.command(&t.cluster().programs().helm, &upgrade).spawn().unwrap();
    t.wait_present("Job", "migrate");
    helm.kill().unwrap();
    helm.wait().unwrap();

    release.change(json!({"values": "value: two"}));
    assert_mentions(&release.wait_reason("Progressing"), &["Helm's CLI"]);
    assert_eq!(release.history(), ["1 deployed", "2 pending-upgrade"]);

    release.change(json!({"timeout": "5s"})).wait_ready(3);
    assert_eq!(release.history(), ["1 superseded", "2 failed", "3 deployed"]);
    assert_eq!(objects(&t), ["web", "web-two"]);
}

#[test]
fn a_hold_that_ends_with_nothing_to_take_back_does_not_prevent_the_next() {
    let t = Test::new();
    let release = t.install("web", &app(), json!({}));
    release.wait_ready(1);
    let broken = t.chart_file(&app().template("hook.yaml", stuck_hook("pre-upgrade")));
    t.helm(&format!("upgrade web {broken} --timeout 1s")).fails();
    release.wait_reason("Overridden");
    t.delete("Secret", "sh.helm.release.v1.web.v2");
    release.reconcile().wait_ready(1);

    t.helm(&format!("upgrade web {} --set value=mine", t.chart_file(&app()))).ok();

    release.wait_reason("Overridden");
}

#[test]
fn a_rollback_by_hand_stops_an_upgrade_that_is_under_way() {
    let t = Test::new();
    let chart = app().template("hook.yaml", stuck_hook("pre-upgrade"));
    let release = t.install("web", &chart, json!({}));
    release.wait_ready(1);
    release.change(json!({"values": "value: two"})).wait_reason("HookRunning");

    t.helm("rollback web 1").ok();
    t.steer_pods("job-name=migrate", "normal");
    t.wait("Job", "migrate", |job| job["status"]["succeeded"] == 1);

    release.wait_reason("Overridden");
    assert_eq!(objects(&t), ["web", "web-one"]);
    release.change(json!({"values": null})).wait_ready(4);
    assert_eq!(release.history(), ["1 superseded", "2 failed", "3 superseded", "4 deployed"]);
}

#[test]
fn an_overridden_release_is_uninstalled_whole_by_helm_or_with_its_resource() {
    let t = Test::new();
    let [by_helm, by_resource] = ["a", "b"].map(|name| {
        let release = t.install(name, &app(), json!({}));
        release.wait_ready(1);
        t.helm(&format!("upgrade {name} {} --set value=mine", t.chart_file(&app()))).ok();
        release.wait_reason("Overridden");
        release
    });

    t.helm("uninstall a").ok();
    by_helm.wait_reason("Uninstalled");
    by_resource.delete().wait_gone();

    assert_eq!(objects(&t), [""; 0]);
    assert_eq!(t.list("Secret", "owner=helm").len(), 0);
}
