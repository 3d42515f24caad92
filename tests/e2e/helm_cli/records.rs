//! Records that were merely deleted, and releases that come back from a backup.

use super::*;

fn delete_records(t: &Test) {
    t.kubectl("delete secret -l owner=helm --wait=false").ok();
}

#[test]
fn deleted_records_are_written_again_with_no_hook_and_no_restart() {
    let t = Test::new();
    let password = config_map("password", "{{ randAlphaNum 16 }}");
    let release = t.install("web", &workload().template("password.yaml", password), json!({}));
    release.wait_ready(1);
    let before = (running(&t), t.value("password"));

    delete_records(&t);

    release.wait_history(&["1 deployed"]);
    release.wait_ready(1);
    assert_eq!((running(&t), t.value("password")), before);
    assert!(!t.exists("ConfigMap", "upgraded"));
    t.helm3("uninstall web").ok();
    release.wait_reason("Uninstalled");
}

#[test]
fn the_newest_record_is_written_again_even_if_no_object_could_tell_of_an_uninstall() {
    let t = Test::new();
    let kept = annotated(
        &config_map("kept", "{{ .Values.value }}"),
        &[("helm.sh/resource-policy", "keep")],
    );
    let release = t.install("web", &chart("1.0.0", &[&kept]), json!({"values": "value: one"}));
    release.wait_ready(1);
    release.change(json!({"values": "value: two"})).wait_ready(2);
    let wait_for = |history: &[&str]| {
        release.wait_history(history);
        release.wait_ready(2);
    };

    t.delete("Secret", "sh.helm.release.v1.web.v2");
    wait_for(&["1 superseded", "2 deployed"]);
    delete_records(&t);
    wait_for(&["2 deployed"]);
}

#[test]
fn deleting_the_records_of_a_half_done_upgrade_is_not_taken_for_an_uninstall() {
    let t = Test::new();
    let chart = app().template("hook.yaml", stuck_hook("post-upgrade"));
    let release = t.install("web", &chart, json!({}));
    release.wait_ready(1);
    let uid = t.uid("ConfigMap", "web");
    release.change(json!({"values": "value: two"})).wait_reason("HookRunning");
    let job = t.uid("Job", "migrate");

    delete_records(&t);

    let job = t.wait("Job", "migrate", |again| again["metadata"]["uid"] != job);
    t.steer_pods(&format!("controller-uid={}", job["metadata"]["uid"].as_str().unwrap()), "normal");
    release.wait_condition("Ready", "True");
    assert_eq!(objects(&t), ["web", "web-two"]);
    assert_eq!(t.uid("ConfigMap", "web"), uid);
}

/// A copy of an object as a backup tool restores it: with a new identity, and perhaps with its status.
fn restore(t: &Test, saved: &Value, with_status: bool) {
    let (kind, name) =
        (saved["kind"].as_str().unwrap(), saved["metadata"]["name"].as_str().unwrap());
    let mut copy = saved.clone();
    copy["metadata"].as_object_mut().unwrap().retain(|field, _| {
        ["name", "labels", "annotations", "finalizers"].contains(&field.as_str())
    });
    t.api().post(&t.api().collection(kind, &t.ns).must(), &copy).must().success().must();
    if with_status && saved["status"].is_object() {
        t.patch(kind, &format!("{name}/status"), json!({"status": saved["status"]}));
    }
}

/// Everything of a release of [`app`], which is then lost. The operator must not be running.
fn back_up_and_lose(t: &Test, name: &str) -> Vec<Value> {
    let selectors = [("Secret", "owner=helm"), ("ConfigMap", ""), ("hrr", "")];
    let mut saved = Vec::new();
    for (kind, selector) in selectors {
        for object in t.list(kind, selector) {
            let own_name = object["metadata"]["name"].as_str().unwrap();
            if own_name.contains(name) {
                saved.push(t.get(kind, own_name));
                t.patch(kind, own_name, json!({"metadata": {"finalizers": null}}));
                t.delete(kind, own_name);
            }
        }
    }
    saved
}

#[test]
fn a_restore_from_backup_is_adopted_with_or_without_status() {
    let t = Test::exclusive();
    let hook = hook(&config_map("hook", "ran"), "pre-upgrade");
    let chart = app().template("hook.yaml", hook);
    let names = ["whole", "stateless", "unrecorded", "alone", "held"];
    let releases = names.map(|name| t.install(name, &chart, json!({})));
    releases.iter().for_each(|release| drop(release.wait_ready(1)));
    let [whole, stateless, unrecorded, alone, held] = &releases;
    t.helm("uninstall held").ok();
    held.wait_reason("Uninstalled");

    t.kill_operator();
    for name in names {
        for mut saved in back_up_and_lose(&t, name) {
            let is_lost = match name {
                "unrecorded" => saved["kind"] == "Secret",
                "alone" => saved["kind"] != hrr_crd::KIND,
                _ => false,
            };
            // So that the waits below see the new operator's verdict.
            saved
                .pointer_mut("/status")
                .and_then(Value::as_object_mut)
                .map(|it| it.remove("conditions"));
            if !is_lost {
                restore(&t, &saved, name != "stateless");
            }
        }
    }
    let rival = t.install("rival", &chart, json!({"releaseName": "whole"}));
    t.operator().start().must();

    whole.wait_ready(1);
    stateless.wait_ready(2);
    for release in [unrecorded, alone] {
        t.wait_present("Secret", &format!("sh.helm.release.v1.{}.v1", release.name));
        release.wait_ready(1);
        assert_eq!(t.value(&release.name), "one");
    }
    held.wait_reason("Uninstalled");
    assert_mentions(&rival.wait_reason("Conflict"), &["whole"]);
    assert_eq!(whole.history(), ["1 deployed"]);
    assert_eq!(stateless.history(), ["1 superseded", "2 deployed"]);
    assert!(!t.exists("ConfigMap", "hook") && !t.exists("ConfigMap", "held"));

    t.delete("ConfigMap", "whole");
    t.wait_present("ConfigMap", "whole");
    t.helm("uninstall whole").ok();
    whole.wait_reason("Uninstalled");
}
