//! Patches to `managedFields` that must precede an apply.

use serde_json::{Map, Value, json};

use super::{MANAGER, managers::Entry};
use crate::{
    id::is_secret,
    json::{self, members},
};

/// A JSON patch that makes ours the fields of Helm 3, Flux and Argo CD, or `None` if they hold none.
///
/// An apply removes a field that it no longer sets only if nobody else owns it, and to the server even `helm` is
/// somebody else when it updates and does not apply.
pub fn takeover_patch(live: &Value) -> Option<Value> {
    let (inherited, others): (Vec<_>, Vec<_>) =
        Entry::all(live).partition(|entry| entry.is_inherited());
    let owns_string_data =
        |entry: &Entry| is_secret(live) && entry.fields().get("f:stringData").is_some();
    if inherited.iter().all(|entry| entry.is_ours() && !owns_string_data(entry)) {
        return None;
    }
    let mut fields = Value::Object(Map::new());
    for entry in &inherited {
        members(entry.fields()).for_each(|(step, node)| merge(&mut fields, step, node));
    }
    // Who applies `stringData` is not recorded as owning the `data` that it turns into.
    if is_secret(live)
        && let Some(keys) = json::remove(&mut fields, "f:stringData")
    {
        merge(&mut fields, "f:data", &keys);
    }
    let mut ours = json!({"manager": MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields});
    if let Some(time) = inherited.iter().filter_map(|entry| entry.0["time"].as_str()).max() {
        ours["time"] = time.into();
    }
    let entries = [ours].into_iter().chain(others.iter().map(|entry| entry.0.clone()));
    Some(guarded(live, "/metadata/managedFields", entries.collect()))
}

fn merge(tree: &mut Value, step: &str, node: &Value) {
    let Some(existing) = tree.get_mut(step) else { return json::set(tree, &[step], node.clone()) };
    // A node without children owns its own place. Once it has children, it must say so with a dot.
    let owns_place = members(existing).next().is_none() != members(node).next().is_none();
    members(node).for_each(|(step, child)| merge(existing, step, child));
    if owns_place {
        json::set(existing, &["."], Value::Object(Map::new()));
    }
}

/// A JSON patch that moves every manager to the version in which `live` was read, or `None` if all are there.
///
/// Once a CRD drops a version that some manager last wrote in, the server refuses every apply to that object.
pub fn version_patch(live: &Value) -> Option<Value> {
    let version = &live["apiVersion"];
    Entry::all(live).find(|entry| entry.0["apiVersion"] != *version)?;
    let entries = Entry::all(live).map(|entry| {
        let mut entry = entry.0.clone();
        json::set(&mut entry, &["apiVersion"], version.clone());
        entry
    });
    Some(guarded(live, "/metadata/managedFields", entries.collect()))
}

/// A patch that replaces one value, and fails with a conflict if the object has changed since it was read.
pub(crate) fn guarded(live: &Value, pointer: &str, value: Value) -> Value {
    json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
        {"op": "replace", "path": pointer, "value": value},
    ])
}
