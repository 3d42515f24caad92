//! Each ordinary mistake gives a condition that names its cause, and what was running keeps running.

use crate::support::*;

fn working() -> Chart {
    chart("1.0.0", &[&deployment("web", "nginx"), &config_map("settings", "{{ .Chart.Version }}")])
}

/// Breaks a healthy release, and returns the message that comes with `reason`. Nothing may be written meanwhile, and
/// going back to the old spec must be enough to recover.
#[track_caller]
fn message_after(t: &Test, reason: &str, break_it: impl FnOnce(&Release)) -> String {
    let app = t.install("app", &working(), json!({}));
    let spec = app.wait_ready(1)["spec"].take();

    let mut message = String::new();
    let writes = t.writes_during(|| {
        break_it(&app);
        message = app.wait_reason(reason);
    });

    let changes: Vec<_> =
        writes.iter().filter(|call| call.acting_as.is_some() && call.status < 300).collect();
    assert!(changes.is_empty(), "{changes:#?}");
    assert_eq!(app.history(), ["1 deployed"]);
    assert_eq!(app.get()["status"]["revision"], 1);
    assert_eq!(t.get("Deployment", "web")["status"]["availableReplicas"], 1);

    t.patch("hrr", "app", json!([{"op": "replace", "path": "/spec", "value": spec}]));
    app.wait_ready(1);
    message
}

fn in_repository(repository: Value) -> Value {
    json!({"source": {"repository": repository}})
}

#[test]
fn a_missing_chart_is_named() {
    let message = message_after(&Test::new(), "SourceFailed", |app| {
        app.change(in_repository(json!({"chart": "no-such-chart"})));
    });
    assert_mentions(&message, &["no-such-chart"]);
}

#[test]
fn a_missing_version_is_named() {
    let message = message_after(&Test::new(), "SourceFailed", |app| {
        app.change(in_repository(json!({"version": "7.7.7"})));
    });
    assert_mentions(&message, &["7.7.7"]);
}

#[test]
fn an_unreachable_repository_is_named_with_the_cause() {
    let closed = Port::reserve().must();
    let message = message_after(&Test::new(), "SourceFailed", |app| {
        app.change(in_repository(json!({"url": format!("http://{closed}")})));
    });
    assert_mentions(&message, &[&closed.to_string(), "refused"]);
}

#[test]
fn bad_yaml_in_values_is_located() {
    let message = message_after(&Test::new(), "RenderFailed", |app| {
        app.change(json!({"values": "first: 1\nsecond: 2\nthird: a: b\n"}));
    });
    assert_mentions(&message, &["values", "line 3"]);
}

#[test]
fn a_template_error_gives_file_and_line() {
    let broken = chart("2.0.0", &[])
        .template("broken.yaml", config_map("broken", "{{ .Values.database.host }}"));
    let message = message_after(&Test::new(), "RenderFailed", |app| {
        app.upgrade(&broken);
    });
    assert_mentions(&message, &["app/templates/broken.yaml:7", ".Values.database.host"]);
}

#[test]
fn a_missing_permission_says_what_to_grant() {
    let t = Test::new();
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: roomy}, spec: {hard: {pods: '99'}}}";
    let wider =
        chart("2.0.0", &[&deployment("web", "nginx"), &config_map("settings", "changed"), quota]);
    let message = message_after(&t, "Forbidden", |app| {
        app.upgrade(&wider);
    });
    assert_mentions(&message, &["resourcequotas", "serviceAccountName"]);
}

#[test]
fn a_value_that_the_server_cannot_decode_is_a_rejection_and_not_a_passing_fault() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: plain}, data: {key: not-base64}}";
    let greedy = deployment("greedy", "nginx") + "          resources: {limits: {memory: lots}}\n";
    for (manifest, mentions) in
        [(secret, ["Secret", "plain", "base64"]), (&greedy, ["Deployment", "greedy", "quantities"])]
    {
        let t = Test::new();
        let app = t.install("app", &working(), json!({}));
        app.wait_ready(1);

        app.upgrade(&chart("2.0.0", &[manifest]));

        assert_mentions(&app.wait_reason("Rejected"), &mentions);
        assert_eq!(app.history(), ["1 deployed", "2 failed"]);
        assert_eq!(t.get("Deployment", "web")["status"]["availableReplicas"], 1);
    }
}

#[test]
fn a_first_install_goes_ahead_by_itself_once_the_repository_is_back() {
    let t = Test::new();
    t.repository.take_down();
    let app = t.install("app", &working(), json!({}));
    app.wait_reason("SourceFailed");
    assert_eq!(app.history(), [""; 0]);

    t.repository.bring_up();

    app.wait_ready(1);
}
