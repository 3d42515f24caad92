//! `helm uninstall` wins, whenever it happens.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hrr_testbed::lock;

use super::*;

#[test]
fn an_uninstalled_release_stays_gone_until_it_is_asked_for() {
    for helm in Helm::BOTH {
        let t = Test::new();
        let resource = t.resource("web", &app(), json!({}));
        t.apply(resource.clone());
        let release = t.release("web");
        release.wait_ready(1);
        let writes = release_writes(&t);

        t.helm_as(helm, "uninstall web").ok();
        assert_mentions(&release.wait_reason("Uninstalled"), &["hrr.dev/reconcile-at"]);
        // As a GitOps tool keeps doing.
        t.apply(resource);
        release.annotate("example.com/synced", "again");
        release.wait(|resource| resource["status"]["objects"].is_null());
        assert_eq!((objects(&t).len(), release.history().len()), (0, 0));
        assert_eq!(release_writes(&t), writes);

        match helm {
            Helm::V3 => release.reconcile(),
            Helm::V4 => release.change(json!({"timeout": "6m"})),
        };
        release.wait_ready(1);
        assert_eq!(objects(&t), ["web", "web-one"]);
    }
}

#[test]
fn an_uninstall_that_keeps_history_is_respected_and_its_history_is_continued() {
    for helm in Helm::BOTH {
        let t = Test::new();
        let release = t.install("web", &app(), json!({}));
        release.wait_ready(1);

        t.helm_as(helm, "uninstall web --keep-history").ok();
        release.wait_uninstalled();
        assert_eq!(objects(&t), [""; 0]);
        assert_eq!(release.history(), ["1 uninstalled"]);

        release.reconcile().wait_ready(2);
        assert_eq!(release.history(), ["1 uninstalled", "2 deployed"]);
    }
}

#[test]
fn an_uninstall_during_an_upgrade_also_removes_what_only_the_old_revision_had() {
    for helm in Helm::BOTH {
        let t = Test::new();
        let chart = app().template("hook.yaml", stuck_hook("pre-upgrade"));
        let release = t.install("web", &chart, json!({}));
        release.wait_ready(1);
        release.change(json!({"values": "value: two"})).wait_reason("HookRunning");

        t.helm_as(helm, "uninstall web").ok();
        t.steer_pods("job-name=migrate", "normal");

        release.wait_uninstalled();
        assert_eq!((objects(&t).len(), release.history().len()), (0, 0));
    }
}

#[test]
fn an_uninstall_that_got_stuck_is_held_and_can_be_taken_back() {
    let t = Test::new();
    let chart = app().template("hook.yaml", stuck_hook("pre-delete"));
    let release = t.install("web", &chart, json!({}));
    release.wait_ready(1);
    t.helm3("uninstall web --timeout 1s").fails();
    release.wait_reason("Uninstalled");
    assert_eq!(release.history(), ["1 uninstalling"]);

    release.change(json!({"timeout": "5s"})).wait_ready(1);

    assert_eq!(release.history(), ["1 deployed"]);
    assert_eq!(objects(&t), ["web", "web-one"]);
}

#[test]
fn deleting_the_resource_of_an_uninstalled_release_spares_a_later_install_by_hand() {
    let t = Test::new();
    let release = t.install("web", &app(), json!({}));
    release.wait_ready(1);
    t.helm("uninstall web").ok();
    t.helm(&format!("install web {} --set value=mine", t.chart_file(&app()))).ok();
    release.wait_reason("Uninstalled");

    release.delete().wait_gone();

    assert_eq!(objects(&t), ["web", "web-mine"]);
    assert_eq!(release.history(), ["1 deployed"]);
}

/// The operator has decided on a write, and the whole uninstall happens before that write arrives.
#[test]
fn an_uninstall_wins_over_any_write_of_an_upgrade_or_a_repair_that_is_on_its_way() {
    // An upgrade creates its record, applies two objects, prunes one, and updates two records.
    const UPGRADE_WRITES: usize = 6;
    let t = Test::exclusive();
    let mut delays: HashMap<_, _> = (0..UPGRADE_WRITES).map(|n| (format!("race{n}"), n)).collect();
    delays.extend([("racechanged".into(), 0), ("racedeleted".into(), 0)]);
    let names: Vec<_> = delays.keys().cloned().collect();
    let releases: Vec<_> = names.iter().map(|name| t.install(name, &app(), json!({}))).collect();
    releases.iter().for_each(|release| drop(release.wait_ready(1)));

    let awaited = Arc::new(Mutex::new(delays));
    let delays = awaited.clone();
    t.proxy().inject(move |request| {
        request.header("impersonate-user").filter(|_| request.is_write())?;
        let text = format!("{} {}", request.target, String::from_utf8_lossy(&request.body));
        let mut delays = lock(&delays);
        let (name, left) = delays.iter_mut().find(|(name, _)| text.contains(*name))?;
        if *left > 0 {
            *left -= 1;
            return None;
        }
        let name = name.clone();
        delays.remove(&name).map(|_| Fault::Delay)
    });
    for n in 0..UPGRADE_WRITES {
        t.release(&format!("race{n}")).change(json!({"values": "value: two"}));
    }
    t.patch("ConfigMap", "racechanged", json!({"data": {"value": "drifted"}}));
    t.delete("ConfigMap", "racedeleted");
    eventually(|| {
        let awaited = lock(&awaited);
        ensure!(awaited.is_empty(), "these have writes to go: {awaited:?}");
        Ok(())
    });

    let (some, others) = names.split_at(names.len() / 2);
    t.helm(&format!("uninstall {}", some.join(" "))).ok();
    t.helm3(&format!("uninstall {}", others.join(" "))).ok();
    t.proxy().heal();

    for release in &releases {
        release.wait_uninstalled();
        assert_eq!(release.history(), [""; 0], "{}", release.name);
    }
    assert_eq!(objects(&t), [""; 0]);
}

#[test]
fn what_helm_does_while_the_operator_is_down_is_respected_and_holds_survive_restarts() {
    let t = Test::exclusive();
    let chart = app().template("hook.yaml", stuck_hook("pre-upgrade"));
    let names = ["removed", "kept", "upgrading", "overridden", "unrecorded"];
    let releases = names.map(|name| t.install(name, &chart, json!({})));
    releases.iter().for_each(|release| drop(release.wait_ready(1)));
    let [removed, kept, upgrading, overridden, unrecorded] = &releases;
    upgrading.change(json!({"values": "value: two"})).wait_reason("HookRunning");

    t.kill_operator();
    t.helm3("uninstall removed upgrading").ok();
    t.helm("uninstall kept --keep-history").ok();
    let file = t.chart_file(&chart);
    t.helm(&format!("upgrade overridden {file} --set value=mine --no-hooks")).ok();
    t.delete("Secret", "sh.helm.release.v1.unrecorded.v1");
    t.operator().start().must();

    let assert_held = || {
        for release in [removed, kept, upgrading] {
            release.wait_uninstalled();
        }
        overridden.wait_reason("Overridden");
        t.wait_present("Secret", "sh.helm.release.v1.unrecorded.v1");
        unrecorded.wait_ready(1);
        assert_eq!(objects(&t), ["overridden", "overridden-mine", "unrecorded", "unrecorded-one"]);
        assert_eq!(t.value("overridden"), "mine");
    };
    assert_held();

    // With its conditions gone, a resource shows when the new operator has judged it again.
    t.kill_operator();
    let writes = release_writes(&t);
    for name in names {
        t.patch("hrr", &format!("{name}/status"), json!({"status": {"conditions": null}}));
    }
    t.operator().start().must();
    assert_held();
    assert_eq!(release_writes(&t), writes);

    removed.reconcile().wait_ready(1);
}
