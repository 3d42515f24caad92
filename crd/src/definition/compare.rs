//! Comparing an installed CRD with ours, and bringing it up to date.
//!
//! Only the schema decides whether a CRD is stale. Its version stamp decides whose rules and descriptions to keep.
//! No field or version is ever taken away, since that would hide stored data from a newer operator.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::VERSION_ANNOTATION;

/// What `ours` has and `installed` would prune or not serve, as paths such as `spec.valuesFrom[].key`.
pub fn missing_fields(installed: &Value, ours: &Value) -> BTreeSet<String> {
    add_missing(&mut installed.clone(), ours)
}

/// Brings `installed` up to date with `ours`. It is left alone if it lacks nothing and is no older.
pub fn upgrade(installed: &mut Value, ours: &Value) {
    let known = |version: &Value| versions(ours).any(|our| our["name"] == version["name"]);
    if stamp(installed) > stamp(ours) || !versions(installed).all(known) {
        add_missing(installed, ours);
        return;
    }
    let stored = |crd: &Value| {
        versions(crd).find(|version| version["storage"] == true).map(|it| it["name"].clone())
    };
    if stamp(installed) == stamp(ours)
        && stored(installed) == stored(ours)
        && missing_fields(installed, ours).is_empty()
    {
        return;
    }
    let mut upgraded = ours.clone();
    graft(&mut upgraded, installed, Mismatch::Keep);
    installed["spec"]["versions"] = upgraded["spec"]["versions"].take();
    installed["spec"]["names"] = upgraded["spec"]["names"].take();
    for (key, value) in ours["metadata"]["annotations"].as_object().into_iter().flatten() {
        let annotation = &mut installed["metadata"]["annotations"][key];
        if annotation.is_null() || key == VERSION_ANNOTATION {
            *annotation = value.clone();
        }
    }
}

/// The numbers of a CRD's version stamp. One without a stamp is older than any.
fn stamp(crd: &Value) -> Vec<u64> {
    let text = crd["metadata"]["annotations"][VERSION_ANNOTATION].as_str().unwrap_or_default();
    text.split(['.', '-', '+']).take(3).map_while(|number| number.parse().ok()).collect()
}

fn versions(crd: &Value) -> impl Iterator<Item = &Value> {
    crd["spec"]["versions"].as_array().into_iter().flatten()
}

fn add_missing(installed: &mut Value, ours: &Value) -> BTreeSet<String> {
    graft(installed, ours, Mismatch::Replace)
}

/// What to do with a field that both sides have, but that cannot hold the same data in both.
#[derive(Clone, Copy, PartialEq)]
enum Mismatch {
    Keep,
    Replace,
}

/// Adds to `base` the versions and fields that only `other` has, and returns their paths.
fn graft(base: &mut Value, other: &Value, mismatch: Mismatch) -> BTreeSet<String> {
    let mut added = BTreeSet::new();
    let Some(base) = base["spec"]["versions"].as_array_mut() else { return added };
    for theirs in versions(other) {
        let name = theirs["name"].as_str().unwrap_or_default();
        let Some(version) = base.iter_mut().find(|version| version["name"] == name) else {
            let mut version = theirs.clone();
            version["storage"] = false.into();
            base.push(version);
            added.insert(name.to_owned());
            continue;
        };
        if version["served"] != true {
            version["served"] = true.into();
            added.insert(name.to_owned());
        }
        if version["subresources"]["status"].is_null() {
            version["subresources"]["status"] = json!({});
            added.insert("status".to_owned());
        }
        let schema = &mut version["schema"]["openAPIV3Schema"];
        graft_schema(schema, &theirs["schema"]["openAPIV3Schema"], "", mismatch, &mut added);
    }
    added
}

fn graft_schema(
    base: &mut Value,
    other: &Value,
    path: &str,
    mismatch: Mismatch,
    added: &mut BTreeSet<String>,
) {
    let keeps_unknown = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    let differs = base["type"] != other["type"] || (keeps_unknown(other) && !keeps_unknown(base));
    if base.is_null() || (differs && mismatch == Mismatch::Replace) {
        *base = other.clone();
        added.insert(path.to_owned());
        return;
    }
    if differs {
        return;
    }
    for (name, field) in other["properties"].as_object().into_iter().flatten() {
        if !keeps_unknown(base) || base["properties"].get(name).is_some() {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            graft_schema(&mut base["properties"][name], field, &path, mismatch, added);
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if other[keyword].is_object() && !base[keyword].is_boolean() {
            graft_schema(
                &mut base[keyword],
                &other[keyword],
                &format!("{path}[]"),
                mismatch,
                added,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definition::crd;
    use crate::schema::field;

    fn spec(crd: &mut Value) -> &mut Value {
        field(&mut crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"], "spec")
    }

    fn drop_field(schema: &mut Value, name: &str) {
        schema["properties"].as_object_mut().unwrap().remove(name).unwrap();
    }

    fn stamped(version: &str) -> Value {
        let mut crd = crd();
        crd["metadata"]["annotations"][VERSION_ANNOTATION] = version.into();
        crd
    }

    fn upgraded(mut installed: Value) -> Value {
        upgrade(&mut installed, &crd());
        installed
    }

    #[test]
    fn every_way_of_losing_a_field_is_found_and_undone() {
        type Damage = fn(&mut Value);
        let cases: [(&str, Damage); 7] = [
            ("spec.valuesObject", |crd| drop_field(spec(crd), "valuesObject")),
            ("spec.valuesObject", |crd| {
                *field(spec(crd), "valuesObject") = json!({"type": "object"})
            }),
            ("spec.source.git.path", |crd| drop_field(field(spec(crd), "source.git"), "path")),
            ("spec.valuesFrom[].key", |crd| {
                drop_field(&mut field(spec(crd), "valuesFrom")["items"], "key")
            }),
            ("v1alpha1", |crd| crd["spec"]["versions"][0]["served"] = false.into()),
            ("v1alpha1", |crd| drop(crd["spec"]["versions"].as_array_mut().unwrap().remove(0))),
            ("status", |crd| crd["spec"]["versions"][1]["subresources"] = json!({})),
        ];
        for (path, damage) in cases {
            let mut installed = crd();
            damage(&mut installed);
            assert_eq!(missing_fields(&installed, &crd()), [path.to_owned()].into());
            assert_eq!(upgraded(installed), crd(), "{path}");
        }
    }

    #[test]
    fn a_newer_stamp_does_not_excuse_a_missing_field() {
        let mut newer = stamped("99.0.0");
        field(spec(&mut newer), "timeout")["description"] = "Newer text.".into();
        let mut installed = newer.clone();
        drop_field(spec(&mut installed), "valuesObject");
        assert_eq!(upgraded(installed), newer);
    }

    #[test]
    fn a_newer_field_is_kept_whatever_the_stamp() {
        for version in ["99.0.0", env!("CARGO_PKG_VERSION"), "0.0.1", "junk"] {
            let mut installed = stamped(version);
            *field(spec(&mut installed), "future") = json!({"type": "string"});
            assert!(missing_fields(&installed, &crd()).is_empty());
            assert_eq!(upgraded(installed.clone())["spec"], installed["spec"], "{version}");
        }
    }

    #[test]
    fn a_newer_stored_version_stays_stored() {
        let mut installed = stamped("0.0.1");
        let mut newer = installed["spec"]["versions"][1].clone();
        newer["name"] = "v1".into();
        installed["spec"]["versions"][1]["storage"] = false.into();
        installed["spec"]["versions"].as_array_mut().unwrap().push(newer);
        assert_eq!(upgraded(installed.clone()), installed);
    }

    #[test]
    fn an_older_crd_with_every_field_gets_our_rules() {
        let mut installed = stamped("0.0.1");
        spec(&mut installed)["x-kubernetes-validations"] = json!([]);
        assert_eq!(upgraded(installed), crd());
    }
}
