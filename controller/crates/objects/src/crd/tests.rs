use data_encoding::BASE64;

use super::*;

fn crd(version: &str, fields: &[&str]) -> Value {
    let properties: Value = fields.iter().map(|name| (*name, json!({"type": "string"}))).collect();
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.e.io"},
        "spec": {"group": "e.io", "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": version, "served": true, "schema": {"openAPIV3Schema": {"properties": properties}}}]}})
}

fn claim(release: &str, version: &str) -> Claim {
    Claim {
        owner: Owner { name: release.into(), namespace: "ns".into() },
        chart: "shop".into(),
        chart_version: version.into(),
        may_upgrade: true,
        take_ownership: false,
        inherited: false,
        recognised: false,
    }
}

fn verdict(desired: &Value, live: &Value, claim: &Claim) -> Verdict {
    decide(desired, Some(live).filter(|live| !live.is_null()), claim, |a, b| a < b)
}

fn written_by(manager: &str, mut crd: Value) -> Value {
    let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}});
    crd["metadata"]["managedFields"] =
        json!([entry("helm", json!({"f:group": {}})), entry(manager, json!({"f:versions": {}}))]);
    crd["status"] = json!({"storedVersions": [crd["spec"]["versions"][0]["name"]]});
    crd["spec"]["names"]["listKind"] = json!("ThingList");
    crd
}

/// The live CRD after the apply that is expected here.
#[track_caller]
fn applied(desired: &Value, live: &Value, claim: &Claim) -> Value {
    match verdict(desired, live, claim) {
        Verdict::Apply(marked) => written_by("helm", marked),
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn assert_left(desired: &Value, live: &Value, claim: &Claim, words: &str) {
    let verdict = verdict(desired, live, claim);
    assert!(matches!(&verdict, Verdict::Leave(why) if why.contains(words)), "{verdict:?}");
}

#[test]
fn a_crd_is_created_upgraded_and_never_taken_back() {
    let (old, new) = (crd("v1", &["a"]), crd("v1", &["a", "b"]));
    let live = applied(&old, &Value::Null, &claim("web", "1"));
    assert!(ownership::kept_on_prune(&live));
    assert_eq!(verdict(&old, &live, &claim("web", "1")), Verdict::Unchanged);
    assert_left(&new, &live, &Claim { may_upgrade: false, ..claim("web", "2") }, "CreateOnly");
    assert_eq!(
        verdict(&old, &live, &Claim { may_upgrade: false, ..claim("web", "2") }),
        Verdict::Unchanged
    );

    let live = applied(&new, &live, &claim("web", "2"));
    let live = applied(&new, &live, &claim("web", "4"));
    assert_left(&old, &live, &claim("web", "3"), "chart version 4");
    assert_left(
        &old,
        &live,
        &Claim { take_ownership: true, ..claim("other", "3") },
        "chart version 4",
    );
    assert_eq!(verdict(&new, &live, &claim("web", "2")), Verdict::Unchanged);
    // With the same version, as from a Git branch, dropping a field is a change too.
    applied(&old, &live, &claim("web", "4"));
}

#[test]
fn a_stored_version_is_never_dropped() {
    let live = applied(&crd("v1", &[]), &Value::Null, &claim("web", "1"));
    assert_left(
        &crd("v2", &[]),
        &live,
        &Claim { take_ownership: true, ..claim("web", "2") },
        "stored as v1",
    );
}

#[test]
fn another_writers_change_is_undone_unless_it_only_adds() {
    let (desired, ours) = (crd("v1", &["a"]), Claim { recognised: true, ..claim("web", "1") });
    let live = applied(&desired, &Value::Null, &ours);
    for keeps_marks in [true, false] {
        let changed = |fields| {
            let mut changed = crd("v1", fields);
            if keeps_marks {
                changed["metadata"] = live["metadata"].clone();
            }
            written_by("kubectl", changed)
        };
        applied(&desired, &changed(&[]), &ours);
        applied(&desired, &changed(&["b"]), &ours);
        assert_left(&desired, &changed(&["a", "b"]), &ours, "kubectl gave it v1.b");
    }
}

#[test]
fn two_releases_never_take_a_crd_back_and_forth() {
    let desired = crd("v1", &[]);
    let taking = |release| Claim { take_ownership: true, ..claim(release, "1") };
    let live = applied(&desired, &Value::Null, &taking("a"));
    assert_left(
        &desired,
        &live,
        &Claim { inherited: true, ..claim("b", "2") },
        "belongs to release ns/a",
    );
    let live = applied(&desired, &applied(&desired, &live, &taking("b")), &taking("c"));
    assert_left(&desired, &live, &taking("a"), "ns/c took it over");
    assert_left(&desired, &live, &taking("b"), "ns/c took it over");
    assert_eq!(verdict(&desired, &live, &taking("c")), Verdict::Unchanged);
}

#[test]
fn an_unmarked_crd_is_ours_only_if_helm_made_it_for_this_release() {
    let (desired, heir) = (crd("v1", &["a"]), Claim { inherited: true, ..claim("web", "1") });
    let mut live = written_by("helm", crd("v1", &["a", "b"]));
    assert_left(&desired, &live, &claim("web", "1"), "did not create it");
    applied(&desired, &live, &heir);
    ownership::stamp(&mut live, &heir.owner);
    applied(&desired, &live, &claim("web", "1"));
    assert_left(&desired, &live, &claim("other", "1"), "belongs to release ns/web");

    applied(&desired, &written_by("kubectl", crd("v1", &[])), &heir);
    assert_left(&desired, &written_by("kubectl", crd("v1", &["a", "b"])), &heir, "gave it v1.b");

    let mut platforms = written_by("platform", desired.clone());
    platforms["metadata"]["managedFields"][0]["manager"] = json!("installer");
    assert_left(&desired, &platforms, &heir, "did not create it");
    applied(&desired, &platforms, &Claim { take_ownership: true, ..heir });
}

#[test]
fn an_injected_bundle_stays_until_conversion_is_turned_off() {
    let pem = |body| BASE64.encode(format!("-----BEGIN CERTIFICATE-----\n{body}").as_bytes());
    for placeholder in ["Cg==".into(), pem("sample")] {
        let mut desired = crd("v1", &[]);
        desired["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"clientConfig": {"caBundle": placeholder}}});
        let mut live = applied(&desired, &Value::Null, &claim("web", "1"));
        assert_ne!(live.pointer(CLIENT_CONFIG).unwrap()["caBundle"], "Cg==");
        live.pointer_mut(CLIENT_CONFIG).unwrap()["caBundle"] = pem("injected").into();
        let entries = live["metadata"]["managedFields"].as_array_mut().unwrap();
        entries[0]["fieldsV1"]["f:spec"]["f:conversion"] = json!({"f:strategy": {}});
        let fields = json!({"f:spec": {"f:conversion": {"f:webhook": {"f:clientConfig": {"f:caBundle": {}}}}}});
        entries.push(json!({"manager": "injector", "operation": "Update", "fieldsV1": fields}));
        assert_eq!(verdict(&desired, &live, &claim("web", "1")), Verdict::Unchanged);
        assert_eq!(conversion_patch(&desired, &live), None);
        assert_eq!(
            conversion_patch(&crd("v1", &[]), &live).unwrap()[1]["value"],
            json!({"strategy": "None"})
        );
    }
}

#[test]
fn a_crd_is_served_once_established() {
    let with = |kind, status, reason| json!({"status": {"conditions": [{"type": kind, "status": status, "reason": reason}]}});
    assert_eq!(is_served(&json!({})), Ok(false));
    assert_eq!(is_served(&with("Established", "False", "Installing")), Ok(false));
    assert_eq!(is_served(&with("Established", "True", "")), Ok(true));
    assert_eq!(
        is_served(&with("NamesAccepted", "False", "KindConflict")),
        Err("KindConflict".into())
    );
    let [group, version, kind, plural] = ["e.io", "v1", "Thing", "things"].map(String::from);
    assert_eq!(
        kinds(&crd("v1", &[])),
        [ServedKind { group, version, kind, plural, namespaced: true }]
    );
}
