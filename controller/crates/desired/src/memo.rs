//! What makes a render repeatable: its random values, keys and times, and what it saw of its own objects.
//!
//! Memos are kept in one Secret beside the resource, each under its digest. A memo's values end up in manifests, so
//! one is used only if status names its digest.

use std::collections::BTreeMap;

use hrr_crd::HelmRenderedRelease;
use hrr_crd::ledger::Revision;
use hrr_crd::status::Status;
use hrr_objects::{Target, kinds};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digests::{new_salt, of_parts};
use crate::{Data, Inputs};

/// The type of the Secrets that hold memos.
pub const SECRET_TYPE: &str = "hrr.dev/memo";

/// All that a later render of the same inputs is to be given again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Memo {
    /// Makes the memo's digest, and a plan's, safe to show.
    salt: String,
    /// The unsalted digest of the inputs that it is for.
    inputs: String,
    /// The digest of a memo for the same inputs that was lost.
    lost: Option<String>,
    pub(crate) random: hrr_render::Memo,
    /// By question, the release's own objects that a lookup found.
    pub(crate) own_lookups: BTreeMap<String, Vec<Value>>,
}

impl Memo {
    /// An empty memo, which gives fresh randomness. `lost` names the one that should have been there.
    pub fn new(inputs: &Inputs, lost: Option<String>) -> Self {
        Self {
            salt: new_salt(),
            inputs: inputs.unsalted_digest.clone(),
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
    pub(crate) fn seal(&self) -> String {
        of_parts([&self.salt, &self.inputs])
    }

    /// Whether the render is repeatable without it.
    pub fn is_empty(&self) -> bool {
        self.random.is_empty() && self.own_lookups.is_empty()
    }

    /// The newest memo for these inputs that status names, among the data of the memos' Secret.
    pub fn find(stored: &Data, status: &Status, inputs: &Inputs) -> Option<Self> {
        // The fallback's memo is kept only for a rollback. A return to its values is an upgrade like any other.
        let intact = current(status).filter_map(|key| intact(stored, key));
        let mut memos = intact.filter_map(|bytes| serde_json::from_slice::<Self>(bytes).ok());
        memos.find(|memo| memo.inputs == inputs.unsalted_digest)
    }

    /// Its digest, and the bytes to store under that.
    pub fn encode(&self) -> (String, Vec<u8>) {
        let bytes = json!(self).to_string().into_bytes();
        (of_parts([&bytes]), bytes)
    }
}

/// The Secret that holds a resource's memos. Its name has a digest of the resource's, which may be too long to go into
/// another name. The release's name alone need not be unique in this namespace.
pub fn secret(resource: &HelmRenderedRelease) -> Target {
    let digest = of_parts(resource.metadata.name.as_ref());
    let name = format!("hrr.memo.{}.{}", resource.release_name(), &digest[..8]);
    kinds::SECRET.target(resource.home(), &name)
}

/// The digests of the memos that status names, newest first.
pub fn named(status: &Status) -> impl Iterator<Item = &String> {
    current(status).chain(status.ledger.fallback().and_then(|revision| revision.memo.as_ref()))
}

/// The memo that is stored under this digest, unless it has been altered.
pub fn intact<'a>(stored: &'a Data, digest: &str) -> Option<&'a Vec<u8>> {
    stored.get(digest).filter(|bytes| of_parts([bytes]) == digest)
}

/// The digests of the memos of the waiting plan and of the revisions in force.
fn current(status: &Status) -> impl Iterator<Item = &String> {
    let ledger = &status.ledger;
    let revisions = [ledger.intent(), ledger.attempt(), ledger.deployed()];
    let planned = status.plan.iter().map(|plan| &plan.memo);
    planned.chain(revisions.into_iter().flatten().map(|revision| &revision.memo)).flatten()
}
