//! Deciding whether a resource has lost fields, or may have. No I/O.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use hrr_crd::HelmRenderedRelease;
use hrr_crd::annotations::{MAY_HAVE_LOST_FIELDS, RECONCILE_AT};
use hrr_crd::conversion::{V1ALPHA1, V1ALPHA2, convert};
use hrr_objects::LAST_APPLIED;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::window::Window;

/// Field paths, written as in [`hrr_crd::definition::missing_fields`].
type Paths = BTreeSet<String>;

/// The fields that a resource's spec has, in each API version.
pub(super) struct SpecFields<'a> {
    resource: &'a HelmRenderedRelease,
    stored: Value,
    flat: OnceLock<Value>,
}

impl<'a> SpecFields<'a> {
    pub fn new(resource: &'a HelmRenderedRelease) -> Self {
        Self {
            resource,
            stored: json!({"apiVersion": V1ALPHA2, "spec": resource.spec}),
            flat: OnceLock::new(),
        }
    }

    fn in_version(&self, api_version: &str) -> Option<&Value> {
        let flatten = || {
            let flat =
                convert(&serde_json::value::to_raw_value(&self.stored).ok()?, V1ALPHA1).ok()?;
            serde_json::from_str(flat.get()).ok()
        };
        match api_version {
            V1ALPHA2 => Some(&self.stored),
            V1ALPHA1 => Some(self.flat.get_or_init(|| flatten().unwrap_or_default())),
            _ => None,
        }
    }

    fn has(&self, path: &str) -> bool {
        fn has(value: &Value, path: &str) -> bool {
            let (step, rest) = path.split_once('.').unwrap_or((path, ""));
            match (&value[step.trim_end_matches("[]")], rest) {
                (value, "") => !value.is_null(),
                (Value::Array(items), _) => items.iter().any(|item| has(item, rest)),
                (value, _) => has(value, rest),
            }
        }
        [V1ALPHA2, V1ALPHA1]
            .into_iter()
            .filter_map(|version| self.in_version(version))
            .any(|object| has(object, path))
    }

    fn writers(&self) -> impl Iterator<Item = &'a ManagedFieldsEntry> {
        self.resource.metadata.managed_fields.iter().flatten()
    }

    /// The paths that a spec in some version has, and the resource has not.
    fn absent(&self, api_version: &str, spec: &Value) -> Paths {
        let mut paths = Paths::new();
        if let Some(object) = self.in_version(api_version) {
            absent(spec, &object["spec"], "spec", &mut paths);
        }
        paths
    }

    /// Fields that a manager still owns. Removing a field on purpose ends its ownership; pruning does not.
    fn owned_but_absent(&self) -> Paths {
        let absent = |entry: &ManagedFieldsEntry| {
            Some(self.absent(
                entry.api_version.as_deref()?,
                &owned(entry.fields_v1.as_ref()?.0.get("f:spec")?),
            ))
        };
        // Conversion itself drops those parts of `extended` that are empty or overruled.
        let dropped = |path: &str| {
            ["spec.extended", "spec.extended.crds"].contains(&path)
                || path.starts_with("spec.extended.source")
        };
        self.writers().filter_map(absent).flatten().filter(|path| !dropped(path)).collect()
    }

    /// JSON patch operations that change nothing, and fail if the API server no longer sees a field of this spec.
    pub fn presence_tests(&self) -> Vec<Value> {
        fn visit(value: &Value, path: String, tests: &mut Vec<Value>) {
            match value {
                Value::Object(fields) if !fields.is_empty() && path != "/spec/valuesObject" => {
                    fields
                        .iter()
                        .for_each(|(name, field)| visit(field, format!("{path}/{name}"), tests));
                }
                Value::Array(items) if items.first().is_some_and(Value::is_object) => {
                    items
                        .iter()
                        .enumerate()
                        .for_each(|(n, item)| visit(item, format!("{path}/{n}"), tests));
                }
                // Decoding fills in these values for required fields that are missing, so the server may not have them.
                Value::Object(_) if path == "/spec/source" => {}
                Value::String(text) if text.is_empty() => {}
                _ if path.ends_with("/kind") && path.starts_with("/spec/valuesFrom") => {}
                // A `move` onto itself fails if the field is missing. Unlike `test`, it need not send the field's
                // value.
                _ => tests.push(json!({"op": "move", "from": path, "path": path})),
            }
        }
        let mut tests = Vec::new();
        visit(&self.stored["spec"], "/spec".to_owned(), &mut tests);
        tests
    }

    /// Says which stored fields are certainly gone, if any are.
    pub fn proven_loss(&self) -> Option<String> {
        let lost = self.owned_but_absent();
        (!lost.is_empty()).then(|| {
            format!(
                "{} was set, but is missing: the resource was written while the CRD lacked it, or it is newer than \
                 this operator. Nothing is deployed until it is set again",
                listed(&lost)
            )
        })
    }

    /// The mark that the resource needs after a window, if any.
    pub fn mark_after(&self, window: &Window) -> Option<LossMark> {
        let fields = self.fields_at_risk(window)?;
        Some(LossMark {
            fields,
            reconcile_at: self.resource.annotation(RECONCILE_AT).map(str::to_owned),
        })
    }

    fn fields_at_risk(&self, window: &Window) -> Option<Paths> {
        // A proven loss gets a mark too, because a write made while the webhook is unreachable erases the proof.
        let lost = self.owned_but_absent();
        if !lost.is_empty() {
            return Some(lost);
        }

        // `extended` is not at risk: only conversion writes it, and `managedFields` would prove a loss of its content.
        let at_risk =
            |path: &&String| path.starts_with("spec") && !path.starts_with("spec.extended");
        let fields: Paths = window.fields.iter().filter(at_risk).cloned().collect();
        let any_field = window.fields.is_empty();
        // A write in the window would have dropped all of these fields, so one that is present rules out a loss.
        if !any_field && (fields.is_empty() || fields.iter().any(|path| self.has(path))) {
            return None;
        }
        if self.writers().next().is_none() {
            return (!window.upgrade || self.spec_is_new()).then_some(fields);
        }

        let in_window = |entry: &&ManagedFieldsEntry| {
            entry.time.as_ref().is_none_or(|time| Some(time.0) >= window.since)
        };
        let writers: Vec<_> = self.writers().filter(in_window).collect();
        if writers.iter().any(|entry| applies_client_side(entry)) {
            let mut dropped = self.applied_but_absent();
            dropped.retain(|path| fields.contains(path) || (any_field && self.spec_is_new()));
            if !dropped.is_empty() {
                return Some(dropped);
            }
        }
        // A list is owned as a whole, so nothing shows that its items lost a field.
        let list_at_risk =
            fields.iter().filter_map(|path| path.split_once("[]")).any(|(list, _)| self.has(list));
        let unprovable = list_at_risk && !window.upgrade && !writers.is_empty();
        (unprovable || (self.spec_is_new() && writers.iter().any(|entry| leaves_no_trace(entry))))
            .then_some(fields)
    }

    fn applied_but_absent(&self) -> Paths {
        let applied: Value = self
            .resource
            .annotation(LAST_APPLIED)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        self.absent(applied["apiVersion"].as_str().unwrap_or_default(), &applied["spec"])
    }

    /// Whether the spec has changed since an operator last saw it.
    fn spec_is_new(&self) -> bool {
        let observed = self.resource.status.as_ref().and_then(|status| status.observed_generation);
        observed != self.resource.metadata.generation
    }
}

fn applies_client_side(entry: &ManagedFieldsEntry) -> bool {
    let annotations =
        entry.fields_v1.as_ref().map(|fields| &fields.0["f:metadata"]["f:annotations"]);
    annotations.is_some_and(|owned| owned.get(format!("f:{LAST_APPLIED}")).is_some())
}

/// Server-side apply refuses an unknown field, and client-side apply keeps a copy. Other writes just lose it.
fn leaves_no_trace(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() != Some("Apply")
        && !applies_client_side(entry)
        && entry.fields_v1.as_ref().is_some_and(|fields| fields.0.get("f:spec").is_some())
}

/// A `managedFields` set in the shape of the object that it describes.
fn owned(set: &Value) -> Value {
    let fields = set.as_object().into_iter().flatten();
    fields.filter_map(|(key, inner)| Some((key.strip_prefix("f:")?, owned(inner)))).collect()
}

fn absent(wanted: &Value, actual: &Value, path: &str, paths: &mut Paths) {
    match (wanted, actual) {
        (Value::Null, _) => {}
        (_, Value::Null) => drop(paths.insert(path.to_owned())),
        (Value::Object(wanted), Value::Object(_)) if !path.ends_with(".valuesObject") => {
            wanted.iter().for_each(|(name, wanted)| {
                absent(wanted, &actual[name], &format!("{path}.{name}"), paths)
            });
        }
        (Value::Array(wanted), Value::Array(actual)) => {
            wanted
                .iter()
                .zip(actual)
                .for_each(|(wanted, actual)| absent(wanted, actual, &format!("{path}[]"), paths));
        }
        _ => {}
    }
}

fn listed(paths: &Paths) -> String {
    hrr_objects::listing::join(paths, 8, ", ")
}

/// The mark on a resource that may have lost fields, stored as JSON in the annotation [`MAY_HAVE_LOST_FIELDS`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LossMark {
    /// The fields that may be lost; none if it could be any.
    fields: Paths,
    /// The value that [`RECONCILE_AT`] had when the mark was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    reconcile_at: Option<String>,
}

impl LossMark {
    pub fn on(resource: &HelmRenderedRelease) -> Option<Self> {
        resource
            .annotation(MAY_HAVE_LOST_FIELDS)
            .map(|text| serde_json::from_str(text).unwrap_or_default())
    }

    /// A mark ends when one of the fields is back, or on request. Any other edit says nothing about the fields.
    pub fn applies(&self, spec: &SpecFields) -> bool {
        let request = spec.resource.annotation(RECONCILE_AT);
        (request.is_none() || request == self.reconcile_at.as_deref())
            && !self.fields.iter().any(|path| spec.has(path))
    }

    pub fn message(&self) -> String {
        let (lacked, remedy) = if self.fields.is_empty() {
            ("may have lacked fields".to_owned(), "Check its spec, then")
        } else {
            (
                format!("lacked {}", listed(&self.fields)),
                "Apply it again with what is missing or, if nothing is,",
            )
        };
        format!(
            "The resource may be incomplete: it was written while the CRD {lacked}. {remedy} give the annotation \
             {RECONCILE_AT} a new value"
        )
    }
}

#[cfg(test)]
mod tests;
