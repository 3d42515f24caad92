//! What the operator reports, and what it must remember across a restart.
//!
//! Both API versions share this type. Status is the one place that a namespace's editors cannot write, so it holds
//! the digests that make a release record trustworthy. Every digest of anything secret is salted with a value that
//! is stored in a Secret.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The types of condition.
pub mod conditions {
    /// The spec is deployed and its objects are healthy.
    pub const READY: &str = "Ready";
    /// Present while the operator is working towards the spec.
    pub const RECONCILING: &str = "Reconciling";
    /// Present while nothing will improve unless something changes.
    pub const STALLED: &str = "Stalled";
    /// Whether the chart's source answered when it was last asked.
    pub const SOURCE_AVAILABLE: &str = "SourceAvailable";
    /// Present while live objects differ from the release.
    pub const DRIFTED: &str = "Drifted";
    /// Present while the release is suspended.
    pub const SUSPENDED: &str = "Suspended";
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What the operator reports about a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The Helm revision now deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,

    /// The chart of that revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,

    /// `Ready`, `Reconciling` and `Stalled` as kstatus expects, and `SourceAvailable`, `Drifted` and `Suspended`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The change that waits for approval, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,

    /// The objects of the deployed revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Object>,

    /// The chart's CRDs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<Crd>,

    /// What the last render asked of the cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub asked: Asked,

    /// What had to be mended in the chart's manifests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,

    /// The last value of the annotation `hrr.dev/reconcile-at` that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,

    /// The operator's own bookkeeping. Its layout is no interface.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::opaque_object")]
    pub ledger: Ledger,
}

impl Status {
    /// The condition of this type.
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the condition of this type is present and true.
    pub fn is(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    /// Why the source did not answer when it was last asked, if it did not.
    pub fn source_outage(&self) -> Option<&str> {
        let source = self.condition(conditions::SOURCE_AVAILABLE)?;
        (source.status == "False").then_some(&source.message)
    }

    /// The plan, while its approval is what the release waits for.
    pub fn waiting_plan(&self) -> Option<&Plan> {
        let ready = self.condition(conditions::READY)?;
        self.plan.as_ref().filter(|_| ready.reason == "AwaitingApproval")
    }
}

/// A version of a chart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Chart {
    /// The chart's name.
    pub name: String,
    /// The chart's version.
    pub version: String,
    /// The version of the application in it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    /// The digest of the archive or OCI manifest, or the Git commit.
    pub digest: String,
}

/// A change that waits for approval.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    /// Put this in the annotation `hrr.dev/approved-plan` to carry out exactly this plan.
    pub digest: String,
    /// What would be added, changed, removed and run, cut short if it is long.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub summary: Vec<String>,
    /// The digest of the stored random values that the plan was rendered with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memo: Option<String>,
}

/// One object of a release.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Object {
    /// The object's API version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, if its kind has them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// Whether an uninstall leaves it in place.
    #[serde(skip_serializing_if = "is_default")]
    pub keep: bool,
    /// `Healthy`, `Progressing`, `Failed` or `Missing`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    /// Why it is not healthy.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// How it differs from the release, while that is not repaired.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub drift: String,
}

/// How an object is doing, from best to worst.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
// Or kube would put it in place of the field's description.
#[schemars(description = "")]
pub enum Health {
    /// It does its job.
    Healthy,
    /// It may still get there.
    Progressing,
    /// It does not exist.
    Missing,
    /// It will not get there by itself.
    Failed,
}

/// One CRD of a chart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Crd {
    /// The CRD's name.
    pub name: String,
    /// The CRD's UID, if this release has managed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Why it was left as it is, if it was.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// What a render asked of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Asked {
    /// APIs that it asked about and found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub present_apis: Vec<String>,
    /// APIs that it asked about and did not find.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absent_apis: Vec<String>,
    /// A digest of the list of all APIs, if it read the whole list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_apis: Option<String>,
    /// The cluster's version, if it read that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,
    /// What it looked up, besides its own objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<String>,
}

/// What the operator needs to go on after a restart. It has no schema, as checking it would slow every write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// The UID of the resource that this was written for. Another one means a restore from backup.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The revision that is deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployed: Option<Revision>,
    /// A newer revision that is under way or has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Revision>,
    /// A revision whose record is about to be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<Revision>,
    /// The revision to roll back to if the deployed one never becomes healthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Revision>,
    /// An upgrade that was rolled back and is not tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejected>,
    /// Objects outside the deployed revision that may exist and belong to the release.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strays: Vec<Object>,
    /// Set while the operator keeps its hands off what the Helm CLI did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// Whether the release is to be taken back, whoever wrote or deleted its records.
    #[serde(skip_serializing_if = "is_default")]
    pub reclaiming: bool,
    /// The resources, as `namespace/name`, that were awaited before the last deploy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<String>,
}

impl Ledger {
    /// The deployed revision and the attempt, as far as there are any.
    pub fn written(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.deployed.iter().chain(&self.attempt)
    }

    /// Whether the operator has written a revision of this release.
    pub fn remembers(&self) -> bool {
        self.written().next().is_some()
    }
}

/// A Helm revision that the operator wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Revision {
    /// The revision's number.
    pub number: u32,
    /// `Install`, `Upgrade`, `Rollback` or `Adopt`.
    pub action: Action,
    /// The chart.
    pub chart: Chart,
    /// A digest of the record's manifest and hooks.
    pub digest: String,
    /// A digest of the settings that name the chart and values.
    pub spec: String,
    /// A digest of the chart and values themselves.
    pub inputs: String,
    /// The digest of the stored random values that it was rendered with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memo: Option<String>,
    /// The UID of the record's Secret, once that exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// What templates saw as `.Release.Revision`.
    pub rendered_revision: u32,
    /// What templates saw as `.Release.IsUpgrade`.
    #[serde(skip_serializing_if = "is_default")]
    pub rendered_upgrade: bool,
    /// How many upgrades in quick succession, this one included, the cluster caused.
    #[serde(skip_serializing_if = "is_default")]
    pub followed: u32,
    /// When it was started or, once deployed, finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// Whether it failed before it changed any object.
    #[serde(skip_serializing_if = "is_default")]
    pub harmless: bool,
    /// Whether its objects have all been healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub proven: bool,
}

/// What a revision does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Installs the release.
    #[default]
    Install,
    /// Upgrades it.
    Upgrade,
    /// Returns to an earlier revision.
    Rollback,
    /// Takes over a release that already is what the spec asks for. Runs no hooks.
    Adopt,
}

/// An upgrade that was rolled back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rejected {
    /// The digest of its chart and values.
    pub inputs: String,
    /// Why it was rolled back.
    pub message: String,
}

/// A pause after a change made with the Helm CLI.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    /// `Uninstalled` or `Overridden`.
    pub cause: Cause,
    /// The generation of the spec when the hold began. Any other, or none, ends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
}

/// What the Helm CLI did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// It uninstalled the release.
    #[default]
    Uninstalled,
    /// It upgraded or rolled back the release.
    Overridden,
}
