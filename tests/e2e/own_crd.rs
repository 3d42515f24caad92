//! The operator's own CRD: stale, newer, applied by others, and deleted.

use hrr_crd::CRD_NAME;
use hrr_crd::annotations::MAY_HAVE_LOST_FIELDS;

use crate::support::*;

const FIELDS: &str = "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties";
const HELD: &str = "FieldsMayBeLost";

/// A resource whose ConfigMap shows whether it was deployed with its values.
fn resource(t: &Test, name: &str, spec: Value) -> Value {
    let template = config_map("{{ .Release.Name }}", "{{ .Values.text }}");
    t.resource(name, &chart("1.0.0", &[&template]).values("text: default"), spec)
}

fn with_values(t: &Test, name: &str) -> Value {
    resource(t, name, json!({"valuesObject": {"text": "mine"}}))
}

fn deployed_text(t: &Test, name: &str) -> Option<Value> {
    t.find("ConfigMap", name).map(|mut map| map["data"]["value"].take())
}

fn drop_values_object(t: &Test) {
    t.patch("crd", CRD_NAME, json!([{"op": "remove", "path": format!("{FIELDS}/valuesObject")}]));
}

/// With the operator stopped, makes the CRD stale and waits until the API server prunes.
fn open_window(t: &Test) {
    t.operator().stop().must();
    drop_values_object(t);
    t.wait("hrr", "untouched", |resource| resource["spec"]["valuesObject"].is_null());
}

fn apply_published_crd(t: &Test, how: &str) {
    let crd = Ran::of(std::process::Command::new(HRR).arg("crd")).ok();
    t.kubectl(&format!("apply {how} -f {}", t.file("crd.yaml", crd))).ok();
}

#[track_caller]
fn assert_untouched(t: &Test) {
    t.wait("hrr", "untouched", |resource| resource["spec"]["valuesObject"]["text"] == "mine");
    t.release("untouched").reconcile().wait_ready(1);
    assert_eq!(t.release("untouched").history(), ["1 deployed"]);
    assert_eq!(deployed_text(t, "untouched").unwrap(), "mine");
}

#[test]
fn nothing_is_deployed_without_its_fields_whatever_happens_to_the_crd() {
    let t = Test::private_with(Setup { proxy: true, ..Setup::default() });
    for name in ["untouched", "labelled", "unseen"] {
        t.apply(with_values(&t, name));
        t.release(name).wait_ready(1);
    }
    applying_the_published_crd_starts_no_fight(&t);
    stale_while_the_operator_runs(&t);
    stale_before_the_operator_can_know(&t);
    stale_while_the_operator_is_down(&t);
    stale_and_restored_while_the_operator_is_down(&t);
    a_newer_crd_is_kept_and_its_fields_are_not_ignored(&t);
    deleting_the_crd_leaves_releases_running(&t);
}

fn applying_the_published_crd_starts_no_fight(t: &Test) {
    let before = t.get("crd", CRD_NAME);
    for how in ["--server-side", "", "--server-side --force-conflicts"] {
        apply_published_crd(t, how);
    }
    assert_untouched(t);
    assert_eq!(t.get("crd", CRD_NAME)["metadata"]["generation"], before["metadata"]["generation"]);
}

fn stale_while_the_operator_runs(t: &Test) {
    // The missing object calls for a reconcile at the worst moment.
    drop_values_object(t);
    t.delete("ConfigMap", "untouched");
    t.wait("crd", CRD_NAME, |crd| crd.pointer(&format!("{FIELDS}/valuesObject")).is_some());
    assert_eq!(t.wait_present("ConfigMap", "untouched")["data"]["value"], "mine");
    assert_untouched(t);

    let events = t.api().list("v1/Event", "default", "").must();
    let restored = events.iter().find(|event| event["reason"] == "CrdRestored").unwrap();
    assert_mentions(restored["message"].as_str().unwrap(), &["spec.valuesObject"]);
    assert_mentions(&t.metrics(), &["hrr_crd_restorations_total 1", "hrr_crd_current 1"]);
    // Having restored the schema, the operator does not own it.
    let owners = t.get("crd", CRD_NAME)["metadata"]["managedFields"].take();
    assert!(
        !items(&owners)
            .any(|owner| owner["manager"] == "hrr" && owner.to_string().contains("f:versions"))
    );
}

fn stale_before_the_operator_can_know(t: &Test) {
    let spec = json!({"valuesObject": {"text": "mine"}, "drift": {"mode": "Report"}});
    t.apply(resource(t, "reported", spec));
    t.release("reported").wait_ready(1);

    // The operator sees neither the CRD nor a pruned resource, and has drift to report in status.
    let blinded = |request: &Request| {
        request.method == "GET" && request.target.contains("helmrenderedreleases")
    };
    t.proxy().inject(move |request| blinded(request).then_some(Fault::Answer(500)));
    drop_values_object(t);
    t.wait("hrr", "reported", |resource| resource["spec"]["valuesObject"].is_null());
    let answer = {
        let before = t.writes().len();
        t.delete("ConfigMap", "reported");
        let to_status = |call: &Call| call.resource.ends_with("/status") && call.name == "reported";
        eventually(|| {
            t.writes().into_iter().skip(before).find(to_status).context("no status write")
        })
    };
    assert_eq!(answer.status, 422);

    t.proxy().heal();
    t.wait("hrr", "reported", |resource| resource["spec"]["valuesObject"]["text"] == "mine");
    t.release("reported").wait_condition("Drifted", "True");
    assert_untouched(t);
}

fn stale_while_the_operator_is_down(t: &Test) {
    open_window(t);
    t.kubectl("label hrr labelled a=b").ok();
    let write = |verb: &str, resource: Value| {
        t.kubectl(&format!("{verb} --validate=false -f {}", t.file("r.json", resource.to_string())))
            .ok()
    };
    write("create", with_values(t, "created"));
    write("apply", with_values(t, "applied"));
    write("create", resource(t, "doubted", json!({})));
    write("apply", resource(t, "innocent", json!({})));
    t.operator().start().must();

    t.release("innocent").wait_ready(1);
    assert_untouched(t);
    for name in ["labelled", "created", "applied", "doubted"] {
        assert_mentions(&t.release(name).wait_reason(HELD), &["spec.valuesObject"]);
    }

    // Neither a restart nor another edit ends a hold, and a request does not bring back a field known to be lost.
    t.restart_operator();
    t.release("labelled").annotate(hrr_crd::annotations::RECONCILE_AT, "now");
    for name in ["labelled", "created", "applied", "doubted"] {
        t.release(name).change(json!({"values": "other: 1"})).wait_reason(HELD);
        assert_eq!(deployed_text(t, name), (name == "labelled").then(|| json!("mine")));
    }

    t.release("doubted").reconcile().wait_ready(1);
    for (name, revision) in [("labelled", 2), ("created", 1), ("applied", 1)] {
        t.apply(with_values(t, name));
        t.release(name).wait_ready(revision);
        assert_eq!(deployed_text(t, name).unwrap(), "mine");
        t.wait("hrr", name, |resource| {
            resource["metadata"]["annotations"][MAY_HAVE_LOST_FIELDS].is_null()
        });
    }
}

fn stale_and_restored_while_the_operator_is_down(t: &Test) {
    open_window(t);
    t.release("unseen").change(json!({"values": "other: 1"}));
    t.kubectl(&format!(
        "create --validate=false -f {}",
        t.file("r.json", with_values(t, "blind").to_string())
    ))
    .ok();
    apply_published_crd(t, "--server-side --force-conflicts");
    t.operator().start().must();

    assert_mentions(&t.release("unseen").wait_reason(HELD), &["spec.valuesObject"]);
    assert_mentions(&t.release("blind").wait_reason(HELD), &["may have lacked fields"]);
    assert_eq!(deployed_text(t, "unseen").unwrap(), "mine");
    assert_eq!(deployed_text(t, "blind"), None);
    assert_untouched(t);
}

fn a_newer_crd_is_kept_and_its_fields_are_not_ignored(t: &Test) {
    let newer = json!([
        {"op": "add", "path": format!("{FIELDS}/future"), "value": {"type": "string"}},
        {"op": "replace", "path": "/metadata/annotations/hrr.dev~1version", "value": "99.0.0"},
    ]);
    let newer = t.patch("crd", CRD_NAME, newer);
    t.restart_operator();
    t.apply(resource(t, "future", json!({"future": "a"})));
    assert_mentions(
        &t.release("future").wait_reason(HELD),
        &["spec.future", "newer than this operator"],
    );
    assert!(t.get("crd", CRD_NAME)["spec"] == newer["spec"]);
}

fn deleting_the_crd_leaves_releases_running(t: &Test) {
    let running = || ["ConfigMap", "Secret"].map(|kind| t.list(kind, "").len());
    let before = running();
    t.delete("crd", CRD_NAME);
    t.wait_gone("crd", CRD_NAME);
    assert_eq!(running(), before);
    assert_mentions(&t.helm("list").ok(), &["untouched", "deployed"]);

    // A CRD that comes back is taken up without a restart, and so is the release.
    apply_published_crd(t, "--server-side");
    t.wait("crd", CRD_NAME, |crd| crd["spec"]["conversion"]["strategy"] == "Webhook");
    eventually(|| t.api().apply("test", &t.ns, &with_values(t, "untouched")));
    t.release("untouched").wait_condition("Ready", "True");
}
