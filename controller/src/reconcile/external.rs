//! Shares the release with Helm's CLI: what a person did by hand stays done.

use std::time::Duration;

use hrr_crd::OnExternalChange;
use hrr_crd::status::{Cause, Hold, Ledger, Status};
use jiff::Timestamp;

use super::rollout::delete_all;
use super::upkeep::Upkeep;
use super::worker::Worker;
use super::{inventory, pacing};
use crate::cluster::{Target, deleted_at};
use crate::error::{Error, Result};
use crate::plan::{Memo, locate};

/// How long the watch gets to bring the news of an uninstall, before the objects are asked.
const WATCH_LAG: Duration = Duration::from_millis(500);

impl Worker {
    pub(super) fn hold(&mut self, cause: Cause) {
        let status = &mut self.status;
        status.ledger.hold =
            Some(Hold { cause, generation: self.release.resource.metadata.generation });
        (status.chart, status.plan) = (None, None);
        for object in &mut status.objects {
            (object.health, object.message, object.drift) = <_>::default();
        }
        self.upkeep.doubt_all();
        self.plan = None;
        self.clear_setback();
        self.pass.waiting = None;
        self.note_held_revision();
    }

    /// A CLI may go on deploying while the release is held.
    pub(super) fn note_held_revision(&mut self) {
        if self.status.ledger.hold.is_some() {
            let oldest = self.records.history.in_force().first();
            let deployed = oldest.filter(|entry| entry.status == hrr_release::Status::Deployed);
            self.status.revision = deployed.map(|entry| entry.number);
        }
    }

    pub(super) fn end_hold(&mut self) {
        if self.release.resource.on_external_change() == OnExternalChange::Revert {
            self.warn("Reverting", "The release was changed with Helm, and goes back to the spec");
        }
        let ledger = &mut self.status.ledger;
        (ledger.hold, ledger.rejected, ledger.reclaiming) = (None, None, ledger.remembers());
        self.records.uninstall_seen = false;
        self.inputs.behind = true;
        self.reconsider();
    }

    pub(super) fn await_cli(&mut self, until: Timestamp) {
        self.wake_at(pacing::deadline(until, Duration::ZERO));
        self.wait(
            "Progressing",
            "Waiting for an operation of Helm's CLI on this release to finish",
        );
    }

    /// An uninstall deletes the objects before the records, so if objects are left, only the records were deleted.
    pub(super) async fn seek_survivors(&mut self) -> Result<()> {
        tokio::time::sleep(WATCH_LAG).await;
        self.read_record_mail();
        if self.records.uninstall_seen {
            return Ok(());
        }
        let ledger = &self.status.ledger;
        let mut witnesses = self.deletable(inventory::witnesses(&self.status))?;
        witnesses.retain(|target| !self.has_revived(target));
        let is_plain = witnesses.is_empty() && self.records.deletion_seen;
        let alive = self.release.read_owned(witnesses).await?;
        if is_plain || alive.iter().any(|object| deleted_at(&object.live).is_none()) {
            self.records.survived = true;
            self.reconsider();
        } else if ledger.written().any(|revision| revision.uid.is_some()) {
            self.records.uninstall_seen = true;
        } else {
            // The resource was restored into a cluster that never had the release.
            self.forget_release();
        }
        Ok(())
    }

    pub(super) async fn sweep(&mut self) -> Result<()> {
        let status = &self.status;
        let was_writing = status.ledger.attempt.is_some();
        let mut targets =
            self.deletable(status.objects.iter().chain(&status.ledger.strays).collect())?;
        // An editor can forge an uninstall, and must not get the release's identity to delete more by it.
        targets.retain(|target| {
            was_writing && target.id.namespace == self.release.resource.target_namespace()
                || self.has_revived(target)
        });
        // Nobody asked for this to be deleted by us, so it is not worth a risk.
        targets.retain(|target| !target.id.holds_data() || self.has_revived(target));
        let mut left = self.release.read_owned(targets).await?;
        left.retain(|object| deleted_at(&object.live).is_none());
        if !left.is_empty() {
            // A restart must not take these for a sign that only the records were deleted.
            self.checkpoint("Uninstalling").await?;
        }
        // An install writes its record first. If there is none now, these objects are not a new release's.
        self.records.history = self.list_history(None).await?;
        let ledger = &self.status.ledger;
        let is_ours =
            |uid: &String| ledger.written().any(|revision| revision.uid.as_ref() == Some(uid));
        let records = self.records.history.in_force().to_vec();
        if records.iter().any(|entry| entry.status == hrr_release::Status::Uninstalling) {
            return Err(Error::Outdated);
        }
        if records.iter().all(|entry| is_ours(&entry.uid)) {
            delete_all(&self.release, left).await?;
            for entry in &records {
                self.delete_record(entry).await?;
            }
        }
        Memo::forget(&self.release, &self.status).await?;
        self.forget_release();
        self.clear_setback();
        Ok(())
    }

    /// Whether a repair created the object, perhaps just after an uninstall had deleted it.
    fn has_revived(&self, target: &Target) -> bool {
        self.upkeep.objects.get(&target.id).is_some_and(|tracked| tracked.revived)
    }

    /// The way to those of these objects that an uninstall deletes.
    pub(super) fn deletable(&self, objects: Vec<&hrr_crd::status::Object>) -> Result<Vec<Target>> {
        let located = objects
            .into_iter()
            .filter(|object| !object.keep)
            .map(|object| locate(object, &self.release.catalog));
        located.filter_map(Result::transpose).collect()
    }

    fn forget_release(&mut self) {
        let Status { conditions, last_handled_reconcile_at, observed_generation, ledger, .. } =
            std::mem::take(&mut self.status);
        let ledger = Ledger { uid: ledger.uid, hold: ledger.hold, ..Ledger::default() };
        self.status = Status {
            conditions,
            last_handled_reconcile_at,
            observed_generation,
            ledger,
            ..Status::default()
        };
        self.upkeep = Upkeep::default();
        self.records.uninstall_seen = false;
        self.reconsider();
    }
}
