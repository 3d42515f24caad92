//! Comparing objects without asking the server.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use super::{
    managers::{Entry, Owners, pair},
    quantity,
};
use crate::{
    json::{self, LAST_APPLIED, is_terminating, items, members, pointer_to},
    mend::QUANTITY_MAPS,
};

/// Metadata that changes, or differs between copies, with no change of content.
const BOOKKEEPING: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];
const BOOKKEEPING_ANNOTATIONS: [&str; 3] =
    [LAST_APPLIED, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

/// JSON pointers into `live` where it lacks or differs from what `desired` sets.
///
/// It looks for drift from the manifest that was last applied. It cannot tell whether a new manifest needs applying,
/// since it does not see what that drops. A pointer may be a false alarm, as when a webhook rewrites the field: a dry
/// run settles that.
pub fn differences(desired: &Value, live: &Value) -> Vec<String> {
    let (owners, mut walk) = (Owners::of(live), Walk::default());
    for (key, wanted) in members(desired)
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "status"))
    {
        walk.compare(Segment::Field(key), wanted, &live[key], &owners.field(key));
    }
    walk.found
}

#[derive(Clone, Copy)]
enum Segment<'a> {
    Field(&'a str),
    Item(usize),
}

#[derive(Default)]
struct Walk<'a> {
    path: Vec<Segment<'a>>,
    found: Vec<String>,
}

impl<'a> Walk<'a> {
    fn compare(&mut self, step: Segment<'a>, desired: &'a Value, live: &Value, owners: &Owners) {
        if desired == live {
            return;
        }
        self.path.push(step);
        if !self.agrees(desired, live, owners) {
            self.found.push(self.path.iter().fold(String::new(), |parent, step| match step {
                Segment::Field(name) => pointer_to(&parent, name),
                Segment::Item(index) => format!("{parent}/{index}"),
            }));
        }
        self.path.pop();
    }

    /// Whether the unequal values agree at this level. Differences further down are recorded where they are.
    fn agrees(&mut self, desired: &'a Value, live: &Value, owners: &Owners) -> bool {
        // What others add to a value that is replaced whole cannot be told from defaults, but it makes the value
        // theirs.
        let replaced = owners.include_other() && !owners.include_inherited();
        match (desired, live) {
            // Charts give a namespace to cluster-scoped objects too, and the server clears it.
            _ if matches!(
                self.path[..],
                [Segment::Field("metadata"), Segment::Field("namespace")]
            ) =>
            {
                true
            }
            (Value::Null, _) => !replaced,
            (Value::Array(wanted), Value::Null) => wanted.is_empty(),
            // The server drops most zero values, yet records that we set them. Whoever removes a field ends that
            // record.
            (Value::Object(wanted), Value::Null) if !wanted.is_empty() => {
                owners.include_us() && self.descend(desired, live, owners)
            }
            (_, Value::Null) => is_zero(desired) && owners.include_us(),
            (Value::Object(_), Value::Object(_)) => {
                !replaced && self.descend(desired, live, owners)
            }
            (Value::Array(wanted), Value::Array(present)) => {
                !replaced && self.lists_agree(wanted, present, owners)
            }
            (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
                a.as_f64() == b.as_f64()
            }
            _ => match self.path[..] {
                [.., Segment::Field(field)] if desired == "" && field.ends_with("Policy") => {
                    owners.include_us()
                }
                [.., Segment::Field("protocol")] if desired == "" => live == "TCP",
                [.., Segment::Field("clusterIP" | "nodePort" | "healthCheckNodePort")] => {
                    is_zero(desired)
                }
                [.., Segment::Field("sizeLimit" | "divisor" | "averageValue")]
                | [.., Segment::Field("target"), Segment::Field("value")] => {
                    quantity::same(desired, live)
                }
                [.., Segment::Field(map), _] => {
                    QUANTITY_MAPS.contains(&map) && quantity::same(desired, live)
                }
                _ => false,
            },
        }
    }

    fn descend(&mut self, desired: &'a Value, live: &Value, owners: &Owners) -> bool {
        for (key, wanted) in members(desired).filter(|(key, wanted)| **wanted != live[*key]) {
            self.compare(Segment::Field(key), wanted, &live[key], &owners.field(key));
        }
        true
    }

    fn lists_agree(&mut self, desired: &'a [Value], live: &[Value], owners: &Owners) -> bool {
        let keys = owners.keys();
        let pairs = pair(keys.as_ref(), desired, live);
        if keys.is_none() && desired.len() != live.len() {
            return false;
        }
        for (wanted, index) in
            desired.iter().zip(&pairs).filter_map(|(wanted, index)| Some((wanted, (*index)?)))
        {
            self.compare(
                Segment::Item(index),
                wanted,
                &live[index],
                &owners.item(keys.as_ref(), &live[index]),
            );
        }
        pairs.iter().all(Option::is_some) && pairs.is_sorted()
    }
}

fn is_zero(value: &Value) -> bool {
    value == false
        || value == ""
        || value.as_f64() == Some(0.0)
        || value.as_object().is_some_and(|map| map.is_empty())
}

/// JSON pointers where the result of a dry run differs from the live object, status and bookkeeping aside.
pub fn changes(live: &Value, dry_run_result: &Value) -> Vec<String> {
    fn collect(old: &Value, new: &Value, pointer: &str, found: &mut Vec<String>) {
        match (old, new) {
            _ if old == new => {}
            (Value::Object(before), Value::Object(after)) => {
                for key in
                    before.keys().chain(after.keys().filter(|key| !before.contains_key(*key)))
                {
                    match (before.get(key), after.get(key)) {
                        (Some(old), Some(new)) => {
                            collect(old, new, &pointer_to(pointer, key), found)
                        }
                        _ => found.push(pointer_to(pointer, key)),
                    }
                }
            }
            (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
                for (index, (old, new)) in before.iter().zip(after).enumerate() {
                    collect(old, new, &format!("{pointer}/{index}"), found);
                }
            }
            _ => found.push(pointer.into()),
        }
    }
    let mut found = Vec::new();
    collect(&comparable(live), &comparable(dry_run_result), "", &mut found);
    found
}

/// The object without status and bookkeeping, as a diff shows it.
pub fn comparable(object: &Value) -> Value {
    fn without(value: &Value, keys: &[&str]) -> Value {
        members(value)
            .filter(|(key, _)| !keys.contains(&key.as_str()))
            .map(|(k, v)| (k.as_str(), v.clone()))
            .collect()
    }
    let mut metadata = without(&object["metadata"], &BOOKKEEPING);
    let annotations = without(
        &json::remove(&mut metadata, "annotations").unwrap_or_default(),
        &BOOKKEEPING_ANNOTATIONS,
    );
    if !is_zero(&annotations) {
        metadata["annotations"] = annotations;
    }
    let mut stripped = without(object, &["metadata", "status"]);
    stripped["metadata"] = metadata;
    stripped
}

/// A hash that stays the same while the object cannot have drifted. It follows the content, what we own, and the start
/// of a deletion, but neither status nor metadata that others add. It holds only within one process.
pub fn fingerprint(live: &Value) -> u64 {
    let mut hash = DefaultHasher::new();
    let metadata = &live["metadata"];
    (&metadata["uid"], is_terminating(live)).hash(&mut hash);
    for member in members(live)
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
    {
        member.hash(&mut hash);
    }
    for entry in Entry::all(live).filter(|entry| entry.is_inherited()) {
        (entry.is_ours(), entry.fields()).hash(&mut hash);
    }
    // Whoever else applies as `helm` changes our labels and annotations without changing who owns them.
    let untracked = items(&metadata["managedFields"]).is_empty();
    for map in ["labels", "annotations"] {
        let owners = Owners::of(live).fields(&["metadata", map]);
        for member in members(&metadata[map])
            .filter(|(key, _)| untracked || owners.field(key).include_inherited())
        {
            member.hash(&mut hash);
        }
    }
    hash.finish()
}
