//! Which resource a release's records were written for.

use std::sync::Arc;

use hrr_crd::HelmRenderedRelease;
use hrr_objects::items;
use serde_json::Value;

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
        let all = client.list_metadata(&kinds::RESOURCE, &self.namespace, &[]).await;
        let all = all.doing("list the resources in namespace", &self.namespace)?;
        let Some(found) = items(&all["items"]).iter().find(|other| meta(other, "uid") == self.uid)
        else {
            return Ok(None);
        };
        let target = kinds::RESOURCE.target(&self.namespace, meta(found, "name"));
        let whole: Option<Value> = client.get(&target).await.doing("read", &target)?;
        Ok(whole.and_then(|whole| serde_json::from_value(whole).ok()))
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
