//! Keeps a task's view of its release's records current, and reads only those that status vouches for.

use std::collections::HashMap;

use hrr_crd::status::Revision;
use hrr_objects::ObjectId;
use hrr_release::{Record, Status};
use jiff::Timestamp;
use serde_json::Value;

use super::custody::{self, Custody, Evidence};
use super::worker::Worker;
use crate::cluster::{Notice, Subscription, View, kinds};
use crate::error::{Doing, Error, Result};
use crate::plan::{Entry, History, Manifest, Stored};

#[derive(Default)]
pub struct Records {
    pub history: History,
    freshness: Freshness,
    /// The salted digest of the record with this resourceVersion.
    pub digest: Option<(u64, Option<String>)>,
    /// Whether a watch saw a CLI uninstall the release.
    pub uninstall_seen: bool,
    /// Whether a watch saw our newest record deleted, and not by an uninstall.
    pub deletion_seen: bool,
    /// Whether the objects were found to have outlived the records.
    pub survived: bool,
    /// A revision that cannot be rolled back to.
    pub unusable: Option<u32>,
    subscription: Option<Subscription>,
}

/// How far the history can be relied on, least first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Freshness {
    /// The next list must hold every write made so far.
    Forgotten,
    /// The next list need only hold what the watch has brought.
    #[default]
    InDoubt,
    /// It is as the cluster has it.
    Current,
}

impl Records {
    /// Makes the next observation ask the server's storage.
    pub fn forget(&mut self) {
        self.freshness = Freshness::Forgotten;
    }

    /// Makes the next observation ask the server, whose cache will do. Storage may have to read every Secret of the
    /// namespace. The watch brings what the cache lacks, and no record is created over another.
    pub fn doubt(&mut self) {
        self.freshness = self.freshness.min(Freshness::InDoubt);
    }

    /// The resourceVersion that a list from the server's cache must have reached, if such a list will do.
    fn cached_from(&self) -> Option<u64> {
        let watched = self
            .subscription
            .as_ref()
            .filter(|_| self.freshness != Freshness::Forgotten)?
            .position()?;
        self.history.0.iter().map(|entry| entry.version).chain([watched]).max()
    }
}

impl Worker {
    pub(super) async fn observe(&mut self) -> Result<Custody> {
        self.release.catalog =
            self.cx.discovery.current().await.doing("discover", "the cluster's APIs")?;
        if self.records.subscription.is_none() {
            self.records.subscription = Some(self.follow_records().await);
        }
        self.read_record_mail();
        if self.records.freshness != Freshness::Current {
            let history = self.list_history(self.records.cached_from()).await?;
            if history.0 != self.records.history.0 {
                self.records.survived = false;
                self.reconsider();
            }
            self.records.history = history;
            self.records.freshness = Freshness::Current;
        }
        let digest = self.newest_digest().await?;
        self.match_ledger(digest.as_deref());
        self.recall_secrets().await?;
        let custody = custody::judge(&Evidence {
            history: &self.records.history,
            ledger: &self.status.ledger,
            digest: digest.as_deref(),
            uninstall_seen: self.records.uninstall_seen,
            survived: self.records.survived,
            timeout: self.release.resource.timeout(),
            now: Timestamp::now(),
        });
        if matches!(custody, Custody::Settled | Custody::Underway | Custody::Failed) {
            (self.status.ledger.reclaiming, self.records.deletion_seen) = (false, false);
        }
        Ok(custody)
    }

    /// Fails if somebody else is known to have touched the records since they were observed.
    pub(super) fn check_records(&mut self) -> Result<()> {
        self.read_record_mail();
        if self.records.freshness == Freshness::Current { Ok(()) } else { Err(Error::Outdated) }
    }

    async fn follow_records(&self) -> Subscription {
        let sink = self.mailbox.sink(|mail, notice| match notice {
            Notice::Changed(secret) | Notice::Deleted(secret) => {
                let deleted = matches!(notice, Notice::Deleted(_));
                mail.records
                    .extend(Entry::of(secret).map(|entry| (entry.uid.clone(), (entry, deleted))));
            }
            Notice::Gap => mail.records_gap = true,
        });
        let owner = self.release.owner();
        self.cx
            .watches
            .subscribe(&kinds::SECRET, View::Records, &owner.namespace, &owner.name, sink)
            .await
    }

    /// Tells news from the echo of our own writes.
    pub(super) fn read_record_mail(&mut self) {
        let mut mail = self.mailbox.open();
        let (records, ledger) = (&mut self.records, &self.status.ledger);
        let mut is_echo = !std::mem::take(&mut mail.records_gap);
        for (seen, deleted) in std::mem::take(&mut mail.records).into_values() {
            let known = records.history.get(seen.number).filter(|known| known.uid == seen.uid);
            is_echo &= known.map_or(deleted, |known| !deleted && known.version >= seen.version);
            let is_seen = |revision: &Revision| revision.uid.as_ref() == Some(&seen.uid);
            // An uninstall marks the newest record that it has read, which may be above or below ours.
            let was_alive = known.is_some_and(|known| known.status != Status::Uninstalled);
            let counts = ledger.written().any(is_seen) || was_alive && ledger.remembers();
            if seen.is_uninstalled_by_cli() {
                records.uninstall_seen |= counts;
            } else if deleted && seen.status != Status::Superseded {
                records.deletion_seen |= ledger.written().next_back().is_some_and(is_seen);
            }
        }
        if !is_echo {
            records.doubt();
        }
    }

    async fn newest_digest(&mut self) -> Result<Option<String>> {
        let ledger = &self.status.ledger;
        let mut known = ledger.written().chain(&ledger.intent);
        let newest = self.records.history.newest();
        let Some(&Entry { number, version, .. }) =
            newest.filter(|newest| known.any(|ours| ours.number == newest.number))
        else {
            return Ok(None);
        };
        if self.records.digest.as_ref().is_none_or(|(of, _)| *of != version) {
            let stored = self.release.read_record(number).await?;
            if stored.as_ref().is_some_and(|stored| stored.entry.version != version) {
                return Err(Error::Outdated);
            }
            let digest = stored.as_ref().map(|stored| stored.entry.salted(&stored.record.digest()));
            self.records.digest = Some((version, digest));
            self.pass.record = stored.map(Box::new);
        }
        Ok(self.records.digest.as_ref().and_then(|(_, digest)| digest.clone()))
    }

    /// An intent whose record exists is an attempt, and any other came to nothing.
    fn match_ledger(&mut self, digest: Option<&str>) {
        let (ledger, newest) = (&mut self.status.ledger, self.records.history.newest());
        let is_newest = |revision: &Revision| {
            newest.is_some_and(|newest| custody::matches(newest, digest, revision))
        };
        if let Some(intent) = ledger.intent.take() {
            // Two resources that adopt one release can intend the very same record.
            let claimant = newest.and_then(|newest| newest.claimant.as_ref());
            if is_newest(&intent) && claimant.is_some_and(|claimant| claimant.uid == ledger.uid) {
                (ledger.attempt, ledger.reclaiming) = (Some(intent), false);
            } else if !ledger.remembers() {
                ledger.strays.clear();
            }
        }
        for revision in ledger
            .deployed
            .iter_mut()
            .chain(&mut ledger.attempt)
            .filter(|revision| is_newest(revision))
        {
            revision.uid = newest.map(|newest| newest.uid.clone());
        }
    }

    /// A revision's record, if it exists and is as we wrote it.
    pub(super) async fn trusted(&mut self, revision: &Revision) -> Result<Option<Stored>> {
        if self.records.history.get(revision.number).is_none() {
            return Ok(None);
        }
        Ok(self.take_record(revision.number).await?.filter(|stored| stored.is(revision)))
    }

    /// A record: the one that this pass holds, if that is current, or else as the server has it.
    pub(super) async fn take_record(&mut self, number: u32) -> Result<Option<Stored>> {
        let entry = self.records.history.get(number);
        match self.pass.record.take_if(|stored| Some(&stored.entry) == entry) {
            Some(stored) => Ok(Some(*stored)),
            None => self.release.read_record(number).await,
        }
    }

    /// A record's objects. The redactor learns of its Secrets, hooks included.
    pub(super) fn manifest_of(&mut self, record: &Record) -> Result<Manifest> {
        let manifest =
            Manifest::parse(&record.manifest, &self.release.owner(), &self.release.catalog)?;
        manifest.objects.iter().for_each(|object| self.redactor.add_object(&object.body));
        Ok(manifest)
    }

    /// The bodies of the deployed revision's objects. None, if its record is not to be trusted.
    pub(super) async fn deployed_bodies(&mut self) -> Result<HashMap<ObjectId, Value>> {
        let Some(revision) = self.status.ledger.deployed.clone() else { return Ok(HashMap::new()) };
        let Some(stored) = self.trusted(&revision).await? else { return Ok(HashMap::new()) };
        let objects = self.manifest_of(&stored.record)?.objects;
        self.pass.record = Some(Box::new(stored));
        Ok(objects.into_iter().map(|object| (object.target.id, object.body)).collect())
    }
}
