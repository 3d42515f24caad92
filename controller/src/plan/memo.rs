//! What makes a render repeatable: its random values, keys and times, and what it saw of its own objects.
//!
//! Memos are kept in one Secret beside the resource, each under its digest. A memo's values end up in manifests, so
//! one is used only if status names its digest.

use std::collections::BTreeMap;

use hrr_crd::status::{Revision, Status};
use k8s_openapi::ByteString;
use kube::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inputs::read_data;
use super::{Release, digest, new_salt};
use crate::cluster::{Mode, Propagation, Target, kinds};
use crate::error::{Doing, Result};

/// The type of the Secrets that hold memos.
pub(super) const SECRET_TYPE: &str = "hrr.dev/memo";

/// All that a later render of the same inputs is to be given again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Memo {
    /// Makes the memo's digest, and a plan's, safe to show.
    salt: String,
    /// The digest of the inputs that it is for.
    inputs: String,
    /// The digest of a memo for the same inputs that was lost.
    lost: Option<String>,
    pub(super) random: hrr_render::Memo,
    /// By question, the release's own objects that a lookup found.
    pub(super) own_lookups: BTreeMap<String, Vec<Value>>,
}

impl Memo {
    /// An empty memo, which gives fresh randomness. `lost` names the one that should have been there.
    pub fn new(inputs: &str, lost: Option<String>) -> Self {
        Self {
            salt: new_salt(),
            inputs: inputs.into(),
            lost,
            random: <_>::default(),
            own_lookups: <_>::default(),
        }
    }

    /// Whether it stands in for that revision's memo, and so gives other values.
    pub fn replaces(&self, revision: &Revision) -> bool {
        self.lost.is_some() && self.lost == revision.memo
    }

    /// A digest of its inputs that cannot be worked out without the memo.
    pub fn seal(&self) -> String {
        digest([&self.salt, &self.inputs])
    }

    /// Whether the render is repeatable without it.
    pub fn is_empty(&self) -> bool {
        self.random.is_empty() && self.own_lookups.is_empty()
    }

    /// The newest memo that status names for these inputs.
    pub async fn load(release: &Release, status: &Status, inputs: &str) -> Result<Option<Self>> {
        let mut stored = trusted(release, status).await?;
        // The fallback's is kept for a rollback. A return to its values is an upgrade like any other.
        stored.retain(|(key, _)| current(status).any(|current| current == key));
        let mut memos =
            stored.iter().filter_map(|(_, bytes)| serde_json::from_slice::<Self>(bytes).ok());
        Ok(memos.find(|memo| memo.inputs == inputs))
    }

    /// Stores it beside those that status names, and returns its digest.
    pub async fn save(&self, release: &Release, status: &Status) -> Result<String> {
        let bytes = json!(self).to_string().into_bytes();
        let key = digest([&bytes]);
        let stored = trusted(release, status).await?.into_iter();
        let mut data: BTreeMap<_, _> =
            stored.map(|(key, bytes)| (key, ByteString(bytes))).collect();
        if data.insert(key.clone(), ByteString(bytes)).is_none() {
            let target = target(release);
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "type": SECRET_TYPE,
                "metadata": {"name": target.id.name, "ownerReferences": [release.resource.owner_ref(&())]},
                "data": data,
            });
            release
                .client
                .apply(&target, "hrr", &secret, Mode::Real)
                .await
                .doing("write", &target)?;
        }
        Ok(key)
    }

    /// Deletes all of a resource's memos.
    pub async fn forget(release: &Release, status: &Status) -> Result<()> {
        let target = target(release);
        if named(status).next().is_some()
            && let Some(secret) = release.read(&target).await?
        {
            release.delete(&target, &secret, Propagation::Background).await?;
        }
        Ok(())
    }
}

/// The digests in status, newest first.
fn named(status: &Status) -> impl Iterator<Item = &String> {
    current(status)
        .chain(status.ledger.fallback.iter().filter_map(|revision| revision.memo.as_ref()))
}

/// Those of the waiting plan and of the revisions in force.
fn current(status: &Status) -> impl Iterator<Item = &String> {
    let ledger = &status.ledger;
    let revisions = [&ledger.intent, &ledger.attempt, &ledger.deployed];
    let planned = status.plan.iter().map(|plan| &plan.memo);
    planned.chain(revisions.into_iter().flatten().map(|revision| &revision.memo)).flatten()
}

/// The stored memos that status vouches for, newest first.
async fn trusted(release: &Release, status: &Status) -> Result<Vec<(String, Vec<u8>)>> {
    if named(status).next().is_none() {
        return Ok(Vec::new());
    }
    let mut data = read_data(release, &target(release)).await?.unwrap_or_default();
    let stored = named(status).filter_map(|key| data.remove_entry(key));
    Ok(stored.filter(|(key, bytes)| *key == digest([bytes])).collect())
}

/// A resource's name can be too long to go into another name, and a release's need not be unique here.
fn target(release: &Release) -> Target {
    let resource = digest(release.resource.metadata.name.as_ref());
    let name = format!("hrr.memo.{}.{}", release.resource.release_name(), &resource[..8]);
    kinds::SECRET.target(release.home(), &name)
}
