//! Keeps two resources from sharing one release.

use super::worker::Worker;
use crate::error::Result;

impl Worker {
    /// Fails if the records were written for another resource that still has this release.
    pub(super) async fn check_claimant(&self) -> Result<()> {
        let Some(claimant) = self.records.history.claimant_besides(&self.status.ledger.uid) else {
            return Ok(());
        };
        let other = if self.cx.sharded {
            claimant.find(&self.cx.client).await?
        } else {
            self.cx.registry.by_uid(&claimant.uid)
        };
        self.release.check_rival(other.as_deref())
    }
}
