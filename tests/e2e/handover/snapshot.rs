//! What the cluster holds of the resting releases at one moment.

use std::collections::BTreeMap;

use super::{resting, unfinished};
use crate::support::*;

/// Their objects, records, memos and status.
pub struct Snapshot {
    /// By kind and name, what changes when the object is written or made again.
    objects: BTreeMap<String, Value>,
    /// By release, its status without what every reconcile may change. Of the conditions, only the reason of `Ready`.
    statuses: BTreeMap<&'static str, Value>,
}

impl Snapshot {
    /// Reads the cluster.
    pub fn take(t: &Test) -> Self {
        let mut objects = BTreeMap::new();
        let widgets = format!("widgets.{}", t.group());
        for kind in ["Secret", "ConfigMap", "Job", "CustomResourceDefinition", &widgets] {
            // A Job's controller may still be writing its status.
            let mark = if kind == "Job" { "uid" } else { "resourceVersion" };
            for object in t.list(kind, "") {
                let name = object["metadata"]["name"].as_str().unwrap();
                if !unfinished::owns(name) && !name.ends_with(".hrr.dev") {
                    objects.insert(format!("{kind} {name}"), object["metadata"][mark].clone());
                }
            }
        }
        let status = |name| {
            let resource = t.release(name).get();
            let mut status = resource["status"].clone();
            status["readyReason"] = condition(&resource, "Ready")["reason"].clone();
            for field in ["conditions", "observedGeneration", "lastHandledReconcileAt"] {
                status.as_object_mut().unwrap().remove(field);
            }
            (name, status)
        };
        Self { objects, statuses: resting::RELEASES.map(|(name, _)| status(name)).into() }
    }

    /// Fails if an object has come, gone or been written, or if status has lost or changed a value. It may gain fields.
    #[track_caller]
    pub fn assert_unchanged(&self, t: &Test) {
        let now = Self::take(t);
        let names = self.objects.keys().chain(now.objects.keys());
        let mut changed: Vec<_> = names
            .filter(|name| self.objects.get(*name) != now.objects.get(*name))
            .cloned()
            .collect();
        for (name, status) in &self.statuses {
            find_losses(&format!("{name}: status"), status, &now.statuses[name], &mut changed);
        }
        changed.sort();
        changed.dedup();
        assert!(changed.is_empty(), "the new operator changed:\n{}", changed.join("\n"));
    }
}

fn find_losses(path: &str, before: &Value, now: &Value, losses: &mut Vec<String>) {
    match (before, now) {
        (Value::Object(fields), _) => {
            for (key, value) in fields {
                find_losses(&format!("{path}.{key}"), value, &now[key], losses);
            }
        }
        (Value::Array(before), Value::Array(now)) if before.len() == now.len() => {
            for (index, (before, now)) in before.iter().zip(now).enumerate() {
                find_losses(&format!("{path}[{index}]"), before, now, losses);
            }
        }
        _ if before != now => losses.push(format!("{path} from {before} to {now}")),
        _ => {}
    }
}
