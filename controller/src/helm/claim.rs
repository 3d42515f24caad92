//! Keeps two resources from sharing one Helm release.

use hrr_crd::HelmRenderedRelease;
use hrr_objects::{items, kinds, meta};
use hrr_state::peers::Key;
use hrr_state::records::Claimant;
use serde_json::Value;

use super::Release;
use crate::cluster::Client;
use crate::error::{Doing, Error, Result};

/// Fails if the resource that a record names still exists, and still names this release. It is sought with `client`.
pub async fn check_claimant(release: &Release, claimant: &Claimant, client: &Client) -> Result<()> {
    let Claimant { namespace, uid } = claimant;
    let all = client.list_metadata(&kinds::RESOURCE, namespace, &[]).await;
    let all = all.doing("list the resources in namespace", namespace)?;
    let Some(found) = items(&all["items"]).iter().find(|other| meta(other, "uid") == uid) else {
        return Ok(());
    };
    let target = kinds::RESOURCE.target(namespace, meta(found, "name"));
    let whole: Option<Value> = client.get(&target).await.doing("read", &target)?;
    match whole.and_then(|whole| serde_json::from_value(whole).ok()) {
        Some(rival) if hrr_desired::owner(&rival) == release.owner() => Err(conflict(&rival)),
        _ => Ok(()),
    }
}

/// The error for a Helm release that belongs to this other resource.
pub fn conflict(rival: &HelmRenderedRelease) -> Error {
    let (release, key) = (hrr_desired::owner(rival), Key::of(&rival.metadata));
    Error::Conflict(format!("Helm release {release} belongs to the HelmRenderedRelease {key}"))
}
