//! Which resource a release's records were written for.

use std::sync::Arc;

use hrr_crd::HelmRenderedRelease;

use super::records::Claimant;
use super::{History, Release};
use crate::cluster::{Client, kinds, meta};
use crate::error::{Doing, Error, Result};

impl History {
    /// The resource that the newest record was written for, unless that has this UID.
    pub fn claimant_besides(&self, uid: &str) -> Option<&Claimant> {
        self.newest()?.claimant.as_ref().filter(|claimant| claimant.uid != uid)
    }
}

impl Claimant {
    /// The resource, if it still exists.
    pub async fn find(&self, client: &Client) -> Result<Option<Arc<HelmRenderedRelease>>> {
        let all = client.items(&kinds::RESOURCE, &self.namespace, &[]).await;
        let mut all = all.doing("list the resources in namespace", &self.namespace)?.into_iter();
        let found = all.find(|other| meta(other, "uid") == self.uid);
        Ok(found.and_then(|other| serde_json::from_value(other).ok()))
    }
}

impl Release {
    /// Fails if the other resource names this release too.
    pub fn check_rival(&self, other: Option<&HelmRenderedRelease>) -> Result<()> {
        let rival = other.filter(|other| {
            other.release_name() == self.resource.release_name()
                && other.target_namespace() == self.resource.target_namespace()
        });
        let Some(rival) = rival.map(|rival| &rival.metadata) else { return Ok(()) };
        Err(Error::Conflict(format!(
            "Helm release {} belongs to the HelmRenderedRelease {}/{}",
            self.owner(),
            rival.namespace.as_deref().unwrap_or_default(),
            rival.name.as_deref().unwrap_or_default()
        )))
    }
}
