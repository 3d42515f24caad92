//! Hooks as a record holds them.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::stored;

/// An object that is created at an event, outside the release's manifest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    /// The object's name.
    pub name: String,
    /// The object's kind.
    pub kind: String,
    /// The template that made it.
    pub path: String,
    /// The rendered object.
    pub manifest: String,
    /// When it runs, in Helm's words, `test` among them.
    #[serde(deserialize_with = "stored::or_default")]
    pub events: Vec<String>,
    /// Lower weights run first.
    pub weight: i64,
    /// When its object is deleted, in Helm's words. See [`Hook::deletes_on`].
    #[serde(deserialize_with = "stored::or_default", skip_serializing_if = "Vec::is_empty")]
    pub delete_policies: Vec<String>,
    /// When Helm prints its pods' logs.
    #[serde(deserialize_with = "stored::or_default", skip_serializing_if = "Vec::is_empty")]
    pub output_log_policies: Vec<String>,
    /// How its latest run went.
    #[serde(deserialize_with = "stored::or_default")]
    pub last_run: LastRun,
}

impl Hook {
    /// Whether the hook's object is deleted at this point. As in Helm, a hook that names no policy is deleted before
    /// it is created again, and a CRD is never deleted.
    pub fn deletes_on(&self, policy: DeletePolicy) -> bool {
        if self.kind == "CustomResourceDefinition" {
            return false;
        }
        if self.delete_policies.is_empty() {
            return policy == DeletePolicy::BeforeCreation;
        }
        self.delete_policies.iter().any(|name| name == policy.as_str())
    }
}

/// A hook's latest run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastRun {
    /// When it began.
    #[serde(deserialize_with = "stored::time", skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[serde(deserialize_with = "stored::time", skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Timestamp>,
    /// How far it got.
    pub phase: Phase,
}

/// How far a hook's run got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// It has not run.
    #[default]
    #[serde(rename = "")]
    None,
    /// It has begun.
    Running,
    /// It ended well.
    Succeeded,
    /// It failed.
    Failed,
    /// Its writer did not see how it ended.
    #[serde(other)]
    Unknown,
}

/// A point at which a hook's object may be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletePolicy {
    /// Before the hook runs, to clear away its last run.
    BeforeCreation,
    /// After it succeeded.
    Succeeded,
    /// After it failed.
    Failed,
}

impl DeletePolicy {
    /// The word in `helm.sh/hook-delete-policy`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BeforeCreation => "before-hook-creation",
            Self::Succeeded => "hook-succeeded",
            Self::Failed => "hook-failed",
        }
    }
}

/// A point in a release's life at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// Before an install creates objects.
    PreInstall,
    /// After an install created them.
    PostInstall,
    /// Before an upgrade changes objects.
    PreUpgrade,
    /// After an upgrade changed them.
    PostUpgrade,
    /// Before a rollback changes objects.
    PreRollback,
    /// After a rollback changed them.
    PostRollback,
    /// Before an uninstall deletes objects.
    PreDelete,
    /// After an uninstall deleted them.
    PostDelete,
}

impl Event {
    /// The word in `helm.sh/hook`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::PreInstall => "pre-install",
            Self::PostInstall => "post-install",
            Self::PreUpgrade => "pre-upgrade",
            Self::PostUpgrade => "post-upgrade",
            Self::PreRollback => "pre-rollback",
            Self::PostRollback => "post-rollback",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::{DeletePolicy::*, *};

    #[test]
    fn delete_policies_follow_helm() {
        let cases: [(&str, &[&str], [bool; 3]); 5] = [
            ("Job", &[], [true, false, false]),
            ("Job", &["hook-succeeded"], [false, true, false]),
            ("Job", &["hook-failed", "before-hook-creation"], [true, false, true]),
            ("Job", &["misspelt"], [false; 3]),
            ("CustomResourceDefinition", &["before-hook-creation", "hook-succeeded"], [false; 3]),
        ];
        for (kind, policies, expected) in cases {
            let delete_policies = policies.iter().map(ToString::to_string).collect();
            let hook = Hook { kind: kind.into(), delete_policies, ..Hook::default() };
            assert_eq!(
                [BeforeCreation, Succeeded, Failed].map(|at| hook.deletes_on(at)),
                expected,
                "{policies:?}"
            );
        }
    }
}
