//! `Ready` follows the objects.

use super::*;

#[test]
fn ready_follows_a_workload_long_after_the_install() {
    let t = Test::new();
    let app = chart("1.0.0", &[&deployment("web", "web"), &service("web")]);
    let release = t.install("web", &app, json!({}));
    release.wait_ready(1);

    t.steer_pods("app=web", "exit-9");
    t.delete("Service", "web");
    t.wait_present("Service", "web");
    let culprit = format!("Deployment {}/web", t.ns);
    assert_eq!(wait_unready(&release, &[&culprit, "exit code 9"]), "Unhealthy");
    t.steer_pods("app=web", "normal");
    release.wait_ready(1);
    assert_eq!(release.history(), ["1 deployed"]);
}

#[test]
fn a_workload_that_cannot_make_pods_says_why_before_the_timeout() {
    for kind in ["Deployment", "StatefulSet"] {
        let t = Test::new();
        let patch =
            json!({"kind": kind, "spec": {"template": {"spec": {"serviceAccountName": "nobody"}}}});
        let app = chart("1.0.0", &[&with(&deployment("web", "web"), patch)]);
        let release = t.install("web", &app, json!({"timeout": "1h"}));
        wait_unready(&release, &[kind, "nobody", "not found"]);
        release.delete().wait_gone();
    }
}

#[test]
fn fifty_releases_that_wait_delay_no_other() {
    let (t, other) = (Test::new(), Test::new());
    let healthy = |version| chart(version, &[&config_map("main", "{{ .Chart.Version }}")]);
    let release = other.install("web", &healthy("1.0.0"), json!({}));
    let held = pod("'{{ .Release.Name }}'", "testbed/hold");
    let apps = [chart("1.0.0", &[&held]), chart("2.0.0", &[&hook(&held, "pre-install")])];
    let resources = apps.map(|app| t.resource("", &app, json!({"timeout": "1h"})));
    let mut waiting = Vec::new();
    for (index, resource) in resources.iter().cycle().take(50).enumerate() {
        let mut resource = resource.clone();
        resource["metadata"]["name"] = format!("stuck-{index}").into();
        t.apply(resource);
        waiting.push(t.release(&format!("stuck-{index}")));
    }
    waiting.iter().for_each(|stuck| drop(wait_unready(stuck, &["not started yet"])));

    // Their timeout is far beyond the test's patience.
    release.wait_ready(1);
    release.upgrade(&healthy("2.0.0")).wait_ready(2);
    waiting.iter().for_each(|stuck| t.delete("hrr", &stuck.name));
}

#[test]
fn a_job_that_its_ttl_removed_keeps_its_result_and_is_not_run_again() {
    let t = Test::new();
    let jobs = ["good", "bad"].map(|name| fleeting(&job(name, "testbed/hold")));
    let release = t.install("web", &chart("1.0.0", &[&jobs[0], &jobs[1]]), json!({}));
    release.wait_revision(1);
    t.steer_pods("job-name=good", "normal");
    t.steer_pods("job-name=bad", "exit-1");
    t.wait_gone("Job", "good");
    t.wait_gone("Job", "bad");

    let resource = release.reconcile().wait(|resource| {
        let healths = items(&resource["status"]["objects"]).map(|object| &object["health"]);
        healths.eq([&json!("Healthy"), &json!("Failed")])
            && condition(resource, "Ready")["reason"] == "Unhealthy"
    });
    assert_mentions(&condition(&resource, "Ready").to_string(), &["/bad", "BackoffLimitExceeded"]);
    assert_eq!(written(&t, &["jobs"]).len(), 2);
}

#[test]
fn a_job_with_a_ttl_that_is_deleted_unfinished_is_created_again() {
    let t = Test::new();
    let app = chart("1.0.0", &[&fleeting(&job("work", "testbed/hold"))]);
    let release = t.install("web", &app, json!({}));
    wait_unready(&release, &["1 pods active"]);
    t.delete("Job", "work");
    assert_mentions(&release.wait_event("DriftRepaired"), &["work", "deleted"]);
}

#[test]
fn a_repair_that_fails_shows_in_ready_and_holds_up_no_other() {
    let t = Test::new();
    let manifests = [&*config_map("changed", "a"), &config_map("deleted", "a"), &service("web")];
    let release = t.install("web", &chart("1.0.0", &manifests), json!({}));
    release.wait_ready(1);
    release.change(json!({"suspend": true})).wait_condition("Suspended", "True");
    t.patch("ConfigMap", "changed", json!({"data": {"value": "b"}}));
    t.delete("ConfigMap", "deleted");
    t.delete("Service", "web");
    start_outage(&t);
    release.change(json!({"suspend": false}));

    t.wait_present("Service", "web");
    wait_unready(&release, &["ConfigMap", "failed calling webhook"]);
    t.delete("ValidatingWebhookConfiguration", &t.ns);
    release.wait_ready(1);
    assert_eq!([t.value("changed"), t.value("deleted")], ["a", "a"]);
}
