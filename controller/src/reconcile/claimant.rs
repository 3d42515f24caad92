//! Keeps two resources from sharing one release.
//!
//! Creating a record is the lock, and the record names the resource that it was written for. Where that says nothing,
//! because the records are gone or the resource was restored under a new UID, status tells who had the release.

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::Ledger;
use jiff::Timestamp;
use kube::ResourceExt;

use super::worker::Worker;
use crate::error::Result;

impl Worker {
    /// Fails if the release is another resource's.
    pub(super) async fn check_claimant(&self) -> Result<()> {
        let (ours, ledger) = (&self.release.resource, &self.status.ledger);
        let history = &self.records.history;
        // Asked first, so that it holds for the rivals that are then found.
        let knows_all = self.cx.registry.is_complete();
        let mut rivals = self.cx.registry.namesakes(ours);
        rivals.retain(|rival| rival.metadata.uid != ours.metadata.uid);
        let newest = history.newest().map(|newest| &newest.uid);
        let vouches = ledger.deployed.iter().any(|deployed| deployed.uid.as_ref() == newest);
        if let Some(claimant) = history.claimant_besides(&ledger.uid).filter(|_| !vouches)
            && !knows_all
            && rivals.iter().all(|rival| rival.metadata.uid.as_ref() != Some(&claimant.uid))
        {
            // It may be another shard's, or yet to be listed.
            self.release.check_rival(claimant.find(&self.cx.client).await?.as_deref())?;
        }
        let named =
            history.newest().and_then(|newest| Some(newest.claimant.as_ref()?.uid.as_str()));
        let own = Claim::of(ours, Some(ledger), named);
        let winner = rivals.iter().find(|rival| {
            let ledger = rival.status.as_ref().map(|status| &status.ledger);
            Claim::of(rival, ledger, named) < own
        });
        self.release.check_rival(winner.map(AsRef::as_ref))
    }
}

/// A resource's claim to its release, strongest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// The newest record was written for it.
    Named,
    /// It has deployed the release, or holds it. Of two, as after a restore under another name, the older wins.
    Remembered {
        created: Option<Timestamp>,
        uid: Option<String>,
    },
    None,
}

impl Claim {
    /// `named` is the UID in the newest record.
    fn of(resource: &HelmRenderedRelease, ledger: Option<&Ledger>, named: Option<&str>) -> Self {
        if named.is_some() && resource.metadata.uid.as_deref() == named {
            Self::Named
        } else if ledger.is_some_and(|ledger| ledger.remembers() || ledger.hold.is_some()) {
            let created = resource.creation_timestamp().map(|created| created.0);
            Self::Remembered { created, uid: resource.uid() }
        } else {
            Self::None
        }
    }
}
