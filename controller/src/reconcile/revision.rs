//! Opens a revision: the intent that lets a restart trust its record, room in the history, and the pending record.

use hrr_crd::status::{self, Action, Revision};
use hrr_release::{Record, Status};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::inventory;
use super::publish::whole_seconds;
use super::worker::Worker;
use crate::error::Result;
use crate::plan::{Stage, Stored, digest};

impl Worker {
    /// Writes a revision's pending record, and before that, to status, its digest and the objects that it may create.
    pub(super) async fn open_revision(
        &mut self,
        mut revision: Revision,
        mut record: Record,
        salt: &str,
        objects: Vec<status::Object>,
    ) -> Result<Stored> {
        let now = Timestamp::now();
        let (status, doing) = pending(revision.action);
        record.version = revision.number;
        record.info.status = status;
        record.info.description =
            format!("{doing} {} {}", revision.chart.name, revision.chart.version);
        record.info.last_deployed = Some(now);
        self.release.claim(&mut record, salt);
        revision.digest = digest([salt, &record.digest()]);
        revision.since = Some(Time(whole_seconds()));

        inventory::expect(&mut self.status, objects);
        self.redactor.pin();
        self.status.ledger.intent = Some(revision);
        self.setback = None;
        self.checkpoint(&record.info.description).await?;

        record.info.first_deployed = Some(self.first_deployed().await?.unwrap_or(now));
        self.make_room(record.version).await?;
        let tampered = self.records.history.get(record.version).cloned();
        let entry = self.write(&record, Some(Stage::Objects), tampered.as_ref()).await?;
        // Not before: a restart would lose the memo, and with it the approval.
        self.status.plan = None;
        let ledger = &mut self.status.ledger;
        ledger.attempt =
            ledger.intent.take().map(|intent| Revision { uid: Some(entry.uid.clone()), ..intent });
        ledger.reclaiming = false;
        Ok(Stored { record, entry })
    }

    async fn first_deployed(&mut self) -> Result<Option<Timestamp>> {
        let Some(entry) = self.records.history.in_force().first() else { return Ok(None) };
        self.pass.record = self.take_record(entry.number).await?.map(Box::new);
        Ok(self.pass.record.as_ref().and_then(|stored| stored.record.info.first_deployed))
    }

    /// Closes records that their writers abandoned, and deletes those beyond `maxHistory`.
    async fn make_room(&mut self, number: u32) -> Result<()> {
        let earlier: Vec<_> =
            self.records.history.0.iter().filter(|entry| entry.number != number).cloned().collect();
        let statuses: Vec<_> = earlier.iter().map(|entry| (entry.number, entry.status)).collect();
        let expired = hrr_release::expired(&statuses, self.release.resource.max_history());
        for entry in &earlier {
            let ledger = &self.status.ledger;
            // Until the new record exists, these are what a restart goes by.
            let is_needed = ledger
                .fallback
                .iter()
                .chain(&ledger.attempt)
                .any(|revision| revision.number == entry.number);
            if entry.status.is_pending() || entry.status == Status::Uninstalling {
                self.status.ledger.reclaiming = ledger.remembers();
                self.restate(entry.number, Status::Failed, Some("Abandoned before it finished"))
                    .await?;
            } else if expired.contains(&entry.number) && !is_needed {
                self.delete_record(entry).await?;
            }
        }
        Ok(())
    }
}

/// The status of an action's record while it is under way, and the word for that.
pub fn pending(action: Action) -> (Status, &'static str) {
    match action {
        Action::Install => (Status::PendingInstall, "Installing"),
        Action::Upgrade => (Status::PendingUpgrade, "Upgrading to"),
        Action::Rollback => (Status::PendingRollback, "Rolling back to"),
        Action::Adopt => (Status::PendingUpgrade, "Adopting"),
    }
}
