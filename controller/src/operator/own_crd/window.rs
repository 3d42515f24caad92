//! The time during which the CRD lacked fields, or may have.
//!
//! Two annotations on the CRD carry this across restarts. One names the last generation that an operator checked,
//! so that a later one can tell whether any passed unseen. The other is written together with a restoration, and
//! removed once the resources have been reviewed.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

pub(super) const CHECKED_GENERATION: &str = "hrr.dev/checked-generation";
pub(super) const UNREVIEWED: &str = "hrr.dev/unreviewed-window";

/// A time during which the CRD was stale. The default is the worst case: any field, at any time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Window {
    /// The missing fields; none if the CRD was not seen while it lacked them.
    pub fields: BTreeSet<String>,
    /// When it began, if that is known.
    pub since: Option<Timestamp>,
    /// The fields are new with this operator, so no stored resource has had them.
    pub upgrade: bool,
}

impl Window {
    /// What may have happened to a CRD that lacks `missing`, given the last generation this process checked.
    pub fn find(
        crd: &ObjectMeta,
        missing: BTreeSet<String>,
        checked_here: Option<i64>,
    ) -> Option<Self> {
        let annotation = |key| crd.annotations.as_ref()?.get(key);
        let generation = crd.generation.unwrap_or_default();
        // A checked generation above the CRD's own was copied from another CRD, and is ignored.
        let checked = annotation(CHECKED_GENERATION)
            .and_then(|text| text.parse().ok())
            .filter(|n| *n <= generation);
        let changes = generation - checked.max(checked_here).unwrap_or(0).max(0);
        let found = (changes > 1 || !missing.is_empty()).then(|| Self {
            fields: missing,
            since: if changes == 1 { schema_written(crd) } else { None },
            upgrade: changes == 0,
        });
        let unreviewed =
            annotation(UNREVIEWED).map(|text| serde_json::from_str(text).unwrap_or_default());
        Self::join(found, unreviewed)
    }

    /// A window that covers both.
    pub fn join(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self {
            fields: &a.fields | &b.fields,
            since: a.since.min(b.since),
            upgrade: a.upgrade && b.upgrade,
        })
    }
}

fn schema_written(crd: &ObjectMeta) -> Option<Timestamp> {
    let owners = crd.managed_fields.iter().flatten().filter(|entry| {
        entry
            .fields_v1
            .as_ref()
            .is_some_and(|fields| fields.0["f:spec"].get("f:versions").is_some())
    });
    owners.map(|entry| entry.time.as_ref().map(|time| time.0)).min().flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const WRITTEN: &str = "2027-01-01T00:00:00Z";

    fn find(
        generation: i64,
        checked: &str,
        checked_here: Option<i64>,
        missing: &[&str],
    ) -> Option<Window> {
        let owner = json!({"time": WRITTEN, "fieldsV1": {"f:spec": {"f:versions": {}}}});
        let crd = json!({"generation": generation, "annotations": {CHECKED_GENERATION: checked}, "managedFields": [owner]});
        Window::find(
            &serde_json::from_value(crd).unwrap(),
            missing.iter().map(|&it| it.into()).collect(),
            checked_here,
        )
    }

    #[test]
    fn a_whole_crd_has_a_window_only_if_a_generation_passed_unseen() {
        assert_eq!(find(1, "", None, &[]), None);
        assert_eq!(find(1, "9", None, &[]), None);
        assert_eq!(find(5, "4", None, &[]), None);
        assert_eq!(find(5, "", Some(4), &[]), None);
        assert_eq!(find(5, "3", None, &[]), Some(Window::default()));
        assert_eq!(find(5, "", None, &[]), Some(Window::default()));
    }

    #[test]
    fn the_start_of_a_window_is_known_only_after_a_single_change() {
        let window = |since: Option<&str>, upgrade| {
            Some(Window {
                fields: ["spec.a".into()].into(),
                since: since.map(|it| it.parse().unwrap()),
                upgrade,
            })
        };
        assert_eq!(find(5, "5", None, &["spec.a"]), window(None, true));
        assert_eq!(find(5, "4", None, &["spec.a"]), window(Some(WRITTEN), false));
        assert_eq!(find(5, "3", None, &["spec.a"]), window(None, false));
    }

    #[test]
    fn a_review_cut_short_by_a_crash_is_found_again() {
        let window = find(5, "4", None, &["spec.a"]).unwrap();
        let annotations = json!({CHECKED_GENERATION: "6", UNREVIEWED: json!(window).to_string()});
        let crd =
            serde_json::from_value(json!({"generation": 6, "annotations": annotations})).unwrap();
        assert_eq!(Window::find(&crd, BTreeSet::new(), None), Some(window));
    }
}
