use super::*;

const BEFORE: &str = "2027-01-01T00:00:00Z";
const DURING: &str = "2027-01-01T00:00:10Z";

fn window(field: &str) -> Window {
    Window { fields: [field.to_owned()].into(), since: DURING.parse().ok(), upgrade: false }
}

fn writer(operation: &str, time: &str, spec: Value) -> Value {
    json!({"apiVersion": V1ALPHA2, "operation": operation, "time": time, "fieldsV1": {"f:spec": spec}})
}

/// A resource whose spec no operator has seen.
fn new(writers: &[Value]) -> Value {
    let spec = json!({"source": {"git": {"url": "https://g"}}, "valuesFrom": [{"kind": "Secret", "name": "a"}]});
    json!({"metadata": {"generation": 2, "managedFields": writers}, "spec": spec, "status": {"observedGeneration": 1}})
}

fn seen(writers: &[Value]) -> Value {
    let mut resource = new(writers);
    resource["status"]["observedGeneration"] = 2.into();
    resource
}

fn applied_client_side(spec: Value) -> Value {
    let mut writer = writer("Update", DURING, json!({"f:source": {}}));
    writer["fieldsV1"]["f:metadata"] = json!({"f:annotations": {format!("f:{LAST_APPLIED}"): {}}});
    let mut resource = new(&[writer]);
    resource["metadata"]["annotations"][LAST_APPLIED] =
        json!({"apiVersion": V1ALPHA2, "spec": spec}).to_string().into();
    resource
}

fn typed(resource: &Value) -> HelmRenderedRelease {
    serde_json::from_value(resource.clone()).unwrap()
}

#[test]
fn only_resources_that_may_have_lost_a_field_are_marked() {
    let values = window("spec.valuesObject");
    let upgrade = Window { since: None, upgrade: true, ..values.clone() };
    let in_list = window("spec.valuesFrom[].key");
    let created = |time| [writer("Update", time, json!({"f:source": {}}))];
    let mut intact = new(&created(DURING));
    intact["spec"]["valuesObject"] = json!({});

    let cases = [
        ("created in the window", new(&created(DURING)), &values, true),
        ("created before it", new(&created(BEFORE)), &values, false),
        ("still has the field", intact, &values, false),
        ("only status was at risk", new(&created(DURING)), &window("status.plan"), false),
        (
            "applied server-side",
            new(&[writer("Apply", DURING, json!({"f:source": {}}))]),
            &values,
            false,
        ),
        (
            "applied client-side without it",
            applied_client_side(json!({"valuesObject": null})),
            &values,
            false,
        ),
        (
            "applied client-side with it",
            applied_client_side(json!({"valuesObject": {"a": 1}})),
            &values,
            true,
        ),
        (
            "the same in an unseen window",
            applied_client_side(json!({"timeout": "1m"})),
            &Window::default(),
            true,
        ),
        (
            "owned but absent",
            seen(&[writer("Apply", BEFORE, json!({"f:valuesObject": {}}))]),
            &values,
            true,
        ),
        ("no managedFields to ask", seen(&[]), &values, true),
        ("deployed before an upgrade", seen(&created(BEFORE)), &upgrade, false),
        ("the same without managedFields", seen(&[]), &upgrade, false),
        ("created just before an upgrade", new(&created(BEFORE)), &upgrade, true),
        ("a list written in the window", seen(&created(DURING)), &in_list, true),
        ("a list written before it", seen(&created(BEFORE)), &in_list, false),
    ];
    for (case, resource, window, marked) in cases {
        assert_eq!(
            SpecFields::new(&typed(&resource)).mark_after(window).is_some(),
            marked,
            "{case}"
        );
    }
}

#[test]
fn ownership_is_read_in_the_version_of_its_owner() {
    let mut flat = writer(
        "Apply",
        BEFORE,
        json!({"f:repoURL": {}, "f:extended": {".": {}, "f:valuesFrom": {}}}),
    );
    flat["apiVersion"] = V1ALPHA1.into();
    assert_eq!(SpecFields::new(&typed(&seen(&[flat.clone()]))).proven_loss(), None);
    flat["fieldsV1"]["f:spec"]["f:targetRevision"] = json!({});
    let message = SpecFields::new(&typed(&seen(&[flat]))).proven_loss().unwrap();
    assert!(message.starts_with("spec.targetRevision was set, but is missing"), "{message}");
}

#[test]
fn a_mark_ends_with_the_field_or_a_request_but_not_with_another_edit() {
    let mut marked = new(&[writer("Update", DURING, json!({"f:source": {}}))]);
    marked["metadata"]["annotations"][RECONCILE_AT] = "old".into();
    let mark = SpecFields::new(&typed(&marked)).mark_after(&window("spec.valuesObject")).unwrap();
    let applies_after = |edit: Value| {
        let mut resource = marked.clone();
        json_patch::merge(&mut resource, &edit);
        mark.applies(&SpecFields::new(&typed(&resource)))
    };
    assert!(applies_after(json!({"spec": {"suspend": false}})));
    assert!(applies_after(json!({"metadata": {"annotations": null}})));
    assert!(!applies_after(json!({"spec": {"valuesObject": {"a": 1}}})));
    assert!(!applies_after(json!({"metadata": {"annotations": {RECONCILE_AT: "new"}}})));
}
