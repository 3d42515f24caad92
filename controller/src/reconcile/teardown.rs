//! Uninstalls the release of a deleted resource: dependents first, hooks, custom objects, the rest, hooks, records.

use hrr_crd::DeletionPolicy;
use hrr_crd::status::Cause;
use hrr_objects::{ownership, teardown};
use hrr_release::{Event, Status};
use jiff::Timestamp;
use tokio::time::Instant;

use super::custody::Custody;
use super::report::{self, Obstacle};
use super::rollout::delete_all;
use super::worker::Worker;
use super::{hooks, pacing};
use crate::cluster::{ApiError, Target, deleted_at};
use crate::error::{Error, Result};
use crate::operator::CrdState;
use crate::plan::{Existing, Memo, Stage, Stored, hook_events};

const WAY_OUT: &str = "to delete the resource and leave the release, set deletionPolicy: Orphan";

impl Worker {
    /// The pass for a resource that is being deleted.
    pub(super) async fn finalize(&mut self) -> Result<()> {
        if !self.has_finalizer() {
            self.pass.let_go = true;
            return Ok(());
        }
        let ledger = &self.status.ledger;
        let uninstalls = self.release.resource.deletion_policy() == DeletionPolicy::Uninstall
            && self.cx.own_crd.state() != CrdState::Deleting
            && (ledger.remembers() || ledger.intent.is_some());
        if uninstalls {
            // Helm's CLI may have been used to get past the failure.
            self.read_record_mail();
            if !self.records.uninstall_seen
                && self.setback.as_ref().is_some_and(|setback| setback.retry_at > Instant::now())
            {
                return Ok(());
            }
            match self.uninstall().await {
                Ok(()) if self.is_waiting() => return Ok(()),
                Ok(()) => {}
                Err(error) if error.is_race() => return Err(error),
                // The permissions are going with the namespace, and will not come back.
                Err(error) if error.is_forbidden() && self.namespace_is_ending().await? => {
                    self.report_leftovers(&error)
                }
                Err(error) => {
                    self.set_back(&error);
                    if let Some(Obstacle { message, .. }) =
                        self.setback.as_mut().map(|setback| &mut setback.obstacle)
                    {
                        message.push_str(&format!("; {WAY_OUT}"));
                    }
                    return Ok(());
                }
            }
        }
        // The task ends as soon as the resource is gone.
        self.post_events().await;
        self.set_finalizer(false).await?;
        self.pass.let_go = true;
        Ok(())
    }

    /// Says what the namespace's deletion will not take with it.
    fn report_leftovers(&mut self, error: &Error) {
        let (home, owner) = (self.release.home(), self.release.owner());
        let objects = self.status.objects.iter().chain(&self.status.ledger.strays);
        let outside = objects.filter(|object| object.namespace != home && !object.keep);
        let mut left: Vec<_> = outside.map(report::name).collect();
        if owner.namespace != home {
            left.insert(0, format!("the records of Helm release {owner}"));
        }
        let what = match left.len() {
            0 => "nothing is left outside it".into(),
            count => format!("{count} may be left: {}", left.join(", ")),
        };
        let key = self.key();
        self.warn(
            "UninstallIncomplete",
            &format!("The permissions of {key} went with its namespace; {what}; {error}"),
        );
    }

    async fn uninstall(&mut self) -> Result<()> {
        if !self.vouch().await? {
            return Ok(());
        }
        // Nothing corrects this look afterwards, so it must show a revision that a CLI has just begun.
        self.records.forget();
        let custody = self.observe().await?;
        let held = self.status.ledger.hold.as_ref().map(|hold| hold.cause);
        match custody {
            _ if !self.status.ledger.remembers() => return Ok(()),
            Custody::Busy(until) | Custody::Uninstalling(until) if until > Timestamp::now() => {
                self.await_cli(until);
                return Ok(());
            }
            Custody::Uninstalled => return self.sweep().await,
            _ if held == Some(Cause::Uninstalled)
                && !matches!(custody, Custody::Uninstalling(_)) =>
            {
                return Ok(());
            }
            _ => {}
        }
        if let Err(error) = self.check_claimant().await {
            return if matches!(error, Error::Conflict(_)) { Ok(()) } else { Err(error) };
        }
        let has_begun = self
            .records
            .history
            .newest()
            .is_none_or(|newest| newest.status == Status::Uninstalling);
        if let Some(deleted) =
            self.latest.metadata.deletion_timestamp.clone().filter(|_| !has_begun)
        {
            self.await_dependents(deleted.0);
            if self.is_waiting() {
                return Ok(());
            }
        }
        let mut stored = self.mark_uninstalling().await?;
        if stored.as_ref().is_none_or(|stored| stored.entry.stage != Some(Stage::PostHooks)) {
            if let Some(stored) = &mut stored {
                self.run_delete_hooks(stored, Event::PreDelete).await?;
            }
            if !self.is_waiting() {
                self.delete_objects().await?;
            }
            if self.is_waiting() {
                return Ok(());
            }
        }
        if let Some(stored) =
            stored.as_mut().filter(|stored| !stored.record.hooks_for(Event::PostDelete).is_empty())
        {
            if stored.entry.stage != Some(Stage::PostHooks) {
                self.begin_post_hooks(stored, Event::PostDelete).await?;
            }
            match self.run_delete_hooks(stored, Event::PostDelete).await {
                // The objects are gone, so there is nothing left to protect by staying.
                Err(error) if !error.is_transient() => self.warn("HookFailed", &error.to_string()),
                result => result?,
            }
            if self.is_waiting() {
                return Ok(());
            }
        }
        Memo::forget(&self.release, &self.status).await?;
        for entry in self.records.history.0.clone() {
            self.delete_record(&entry).await?;
        }
        self.cx.metrics.deployed("uninstall", true);
        self.announce("Uninstalled", "The release was uninstalled");
        Ok(())
    }

    /// Tells Helm's CLI that the release is being uninstalled, and returns our newest record, whose hooks are run.
    async fn mark_uninstalling(&mut self) -> Result<Option<Stored>> {
        let ledger = self.status.ledger.clone();
        let mut ours = None;
        for revision in ledger.attempt.iter().chain(&ledger.deployed) {
            if let Some(stored) = self.trusted(revision).await? {
                ours = Some((stored, revision.action));
                break;
            }
        }
        let newest = self.records.history.newest().cloned();
        if let Some(newest) =
            newest.filter(|newest| newest.status != Status::Uninstalling || newest.stage.is_none())
            && ours.as_ref().is_none_or(|(stored, _)| stored.entry.number != newest.number)
        {
            // What a CLI's upgrade added is the release's too.
            let mut recorded = self.release.recorded_objects(&self.records.history).await?;
            recorded.retain(|object| !ledger.strays.contains(object));
            self.status.ledger.strays.extend(recorded);
            self.checkpoint("Uninstalling").await?;
            self.restate(newest.number, Status::Uninstalling, Some("Deletion in progress")).await?;
        }
        let Some((mut stored, action)) = ours else { return Ok(None) };
        if stored.entry.status != Status::Uninstalling || stored.entry.stage.is_none() {
            if let Some([before, after]) =
                hook_events(action).filter(|_| stored.entry.status.is_pending())
            {
                let event =
                    if stored.entry.stage == Some(Stage::PostHooks) { after } else { before };
                self.clean_up_hooks(&stored.record, event).await?;
            }
            hooks::reset(&mut stored.record, Event::PreDelete);
            let info = &mut stored.record.info;
            (info.status, info.deleted, info.description) =
                (Status::Uninstalling, Some(Timestamp::now()), "Deletion in progress".into());
            stored.entry.stage = Some(Stage::Objects);
            self.save(&mut stored).await?;
        }
        Ok(Some(stored))
    }

    /// A failure stops the uninstall, as the hook may have been meant to save the data. It is tried again later.
    async fn run_delete_hooks(&mut self, stored: &mut Stored, event: Event) -> Result<()> {
        match self.run_hooks(stored, event).await {
            // Nothing can be created in a namespace that is being deleted.
            Err(error) if !error.is_transient() && self.namespace_is_ending().await? => {
                self.warn("HookSkipped", &error.to_string());
                Ok(())
            }
            Err(error) if !error.is_transient() && event == Event::PreDelete => {
                hooks::reset(&mut stored.record, event);
                self.save(stored).await?;
                Err(error)
            }
            result => result,
        }
    }

    /// Custom objects go first and are awaited, while the controllers that hold their finalizers still run.
    async fn delete_objects(&mut self) -> Result<()> {
        let status = &self.status;
        let mut targets =
            self.deletable(status.objects.iter().chain(&status.ledger.strays).collect())?;
        targets.sort_by(|a, b| a.id.cmp(&b.id));
        targets.dedup_by(|a, b| a.id == b.id);
        let (custom, others): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|target| teardown::is_custom(&target.id));
        let doomed = self.read_doomed(custom).await?;
        let targets: Vec<_> = doomed.iter().map(|object| object.target.clone()).collect();
        for target in &targets {
            self.await_object(target).await;
        }
        if let Err(error) = delete_all(&self.release, doomed).await {
            self.remove_dead_webhooks(&error, others).await?;
            return Err(error);
        }
        for Existing { target, live } in self.read_doomed(targets).await? {
            let finalizers = live["metadata"]["finalizers"].to_string().replace('"', "");
            let what = format!("{target} to go, which has the finalizers {finalizers}");
            match self.wait_for(
                "Uninstalling",
                &what,
                deleted_at(&live).unwrap_or_else(Timestamp::now),
            ) {
                Ok(()) => return Ok(()),
                Err(timeout) => self.warn("UninstallIncomplete", &timeout.to_string()),
            }
        }
        delete_all(&self.release, self.read_doomed(others).await?).await
    }

    /// A webhook of the release's own that has not answered for `timeout` would block the uninstall for ever.
    async fn remove_dead_webhooks(&self, error: &Error, mut objects: Vec<Target>) -> Result<()> {
        let deleted = self.latest.metadata.deletion_timestamp.as_ref();
        let is_overdue = deleted.is_some_and(|deleted| {
            pacing::deadline(deleted.0, self.release.resource.timeout()) <= Instant::now()
        });
        if !is_overdue || !error.api().is_some_and(ApiError::is_webhook_outage) {
            return Ok(());
        }
        objects.retain(|target| target.id.kind.ends_with("WebhookConfiguration"));
        delete_all(&self.release, self.read_doomed(objects).await?).await
    }

    async fn read_doomed(&self, targets: Vec<Target>) -> Result<Vec<Existing>> {
        let mut owned = self.release.read_owned(targets).await?;
        owned.retain(|object| !ownership::kept_on_prune(&object.live));
        Ok(owned)
    }
}
