//! One revision of a release.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{Event, Hook, stored};

/// One revision of a release. Its values, manifest and notes may hold secrets, so `Debug` shows none of them.
#[derive(Clone)]
pub struct Record {
    /// The release's name.
    pub name: String,
    /// The release's namespace, where its records are kept.
    pub namespace: String,
    /// The revision, counted from 1.
    pub version: u32,
    /// Status and times.
    pub info: Info,
    /// The chart as Helm records it. It stays text, as it is large and many records share it.
    pub chart: Arc<RawValue>,
    /// The user's values, without the chart's defaults.
    pub config: Value,
    /// The rendered objects, without hooks and `crds/`.
    pub manifest: String,
    /// The hooks of every event.
    pub hooks: Vec<Hook>,
    /// `ssa` or `csa`: how Helm 4 is to upgrade from this revision. Absent means `csa`.
    pub apply_method: Option<String>,
    /// The Secret's labels, less those that Helm's storage sets.
    pub labels: BTreeMap<String, String>,
}

impl Record {
    /// The chart's name, or nothing if the record does not say.
    pub fn chart_name(&self) -> String {
        self.chart_metadata().name
    }

    /// The chart's version, or nothing if the record does not say.
    pub fn chart_version(&self) -> String {
        self.chart_metadata().version
    }

    /// The indices in `hooks` of those that run at `event`, in the order that they run.
    pub fn hooks_for(&self, event: Event) -> Vec<usize> {
        let mut order = self.hook_order();
        order.retain(|&index| self.hooks[index].events.iter().any(|name| name == event.as_str()));
        order
    }

    /// The indices of all hooks, by weight and then name. Ties stay in the record's order.
    pub(crate) fn hook_order(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.hooks.len()).collect();
        order.sort_by_key(|&index| (self.hooks[index].weight, &self.hooks[index].name));
        order
    }

    fn chart_metadata(&self) -> ChartMetadata {
        #[derive(Deserialize)]
        struct Chart {
            metadata: ChartMetadata,
        }
        serde_json::from_str::<Chart>(self.chart.get())
            .map(|chart| chart.metadata)
            .unwrap_or_default()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("name", &self.name)
            .field("namespace", &self.namespace)
            .field("version", &self.version)
            .field("status", &self.info.status)
            .finish_non_exhaustive()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChartMetadata {
    name: String,
    version: String,
}

/// What `helm status` and `helm history` show of a revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Info {
    /// When the release's first revision was made.
    #[serde(deserialize_with = "stored::time", skip_serializing_if = "Option::is_none")]
    pub first_deployed: Option<Timestamp>,
    /// When this revision was made.
    #[serde(deserialize_with = "stored::time", skip_serializing_if = "Option::is_none")]
    pub last_deployed: Option<Timestamp>,
    /// When the release was uninstalled.
    #[serde(deserialize_with = "stored::time", skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Timestamp>,
    /// A line for `helm history`. Only its first 4 KiB are stored.
    #[serde(serialize_with = "stored::description")]
    pub description: String,
    /// Where the revision stands.
    pub status: Status,
    /// The rendered `NOTES.txt`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub notes: String,
}

/// Where a revision stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// The revision in force.
    Deployed,
    /// Uninstalled with its history kept.
    Uninstalled,
    /// Replaced by a later revision.
    Superseded,
    /// Its install, upgrade or rollback failed.
    Failed,
    /// An uninstall has begun.
    Uninstalling,
    /// An install has begun.
    PendingInstall,
    /// An upgrade has begun.
    PendingUpgrade,
    /// A rollback has begun.
    PendingRollback,
    /// None of the others.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    /// Helm's word, as in the record and its `status` label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Deployed => "deployed",
            Self::Uninstalled => "uninstalled",
            Self::Superseded => "superseded",
            Self::Failed => "failed",
            Self::Uninstalling => "uninstalling",
            Self::PendingInstall => "pending-install",
            Self::PendingUpgrade => "pending-upgrade",
            Self::PendingRollback => "pending-rollback",
        }
    }

    /// Reads Helm's word. Any other is `Unknown`.
    pub fn parse(word: &str) -> Self {
        serde_json::from_value(word.into()).unwrap_or_default()
    }

    /// Whether an install, upgrade or rollback has begun and not ended.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{json, value::to_raw_value};

    use super::*;

    pub(crate) fn hook(name: &str, weight: i64, events: &[&str]) -> Hook {
        let events = events.iter().map(ToString::to_string).collect();
        Hook {
            name: name.into(),
            kind: "Job".into(),
            manifest: "kind: Job\n".into(),
            weight,
            events,
            ..Hook::default()
        }
    }

    pub(crate) fn record() -> Record {
        let chart = json!({
            "metadata": {"name": "shop", "version": "1.2.0+b7", "appVersion": "9"},
            "templates": [{"name": "templates/a.yaml", "data": "YQ=="}],
            "files": [{"name": "README.md", "data": "Yg=="}],
            "values": {"replicas": 1},
        });
        Record {
            name: "web".into(),
            namespace: "team-a".into(),
            version: 3,
            info: Info { status: Status::PendingUpgrade, notes: "Enjoy".into(), ..Info::default() },
            chart: to_raw_value(&chart).unwrap().into(),
            config: json!({"replicas": 2.0, "limits": null}),
            manifest: "---\nkind: ConfigMap\n".into(),
            hooks: vec![hook("migrate", 0, &["pre-upgrade"]), hook("check", 0, &["test"])],
            apply_method: Some("ssa".into()),
            labels: [("team".into(), "a".into())].into(),
        }
    }

    #[test]
    fn hooks_run_by_weight_then_name_then_position() {
        let hooks = vec![
            hook("b", 0, &["pre-install"]),
            hook("a", 10, &["post-install", "pre-install"]),
            hook("z", -5, &["pre-install"]),
            hook("a", 0, &["pre-upgrade"]),
            hook("b", 0, &["pre-install"]),
            hook("a", 0, &["pre-install"]),
        ];
        let record = Record { hooks, ..record() };
        assert_eq!(record.hooks_for(Event::PreInstall), [2, 5, 0, 4, 1]);
        assert_eq!(record.hooks_for(Event::PostInstall), [1]);
        assert!(record.hooks_for(Event::PreDelete).is_empty());
    }

    #[test]
    fn a_status_has_the_same_word_in_records_and_labels() {
        let words = "unknown deployed uninstalled superseded failed uninstalling \
        pending-install pending-upgrade pending-rollback";
        for word in words.split(' ') {
            assert_eq!(
                (Status::parse(word).as_str(), json!(Status::parse(word))),
                (word, json!(word))
            );
        }
        assert_eq!(serde_json::from_value::<Status>(json!("paused")).unwrap(), Status::Unknown);
    }

    #[test]
    fn chart_facts_come_from_its_metadata() {
        let mut record = record();
        assert_eq!([record.chart_name(), record.chart_version()], ["shop", "1.2.0+b7"]);
        record.chart = to_raw_value(&json!(null)).unwrap().into();
        assert_eq!(record.chart_name(), "");
    }
}
