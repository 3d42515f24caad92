//! A revision from its pending record to its end: hooks, objects, hooks, and then deployed or failed.
//!
//! Every part can be done again, and the record says which are done, so a restart just goes on.

use std::time::Duration;

use hrr_crd::OnFailure;
use hrr_crd::status::{Action, Rejected, Revision};
use hrr_release::Status;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;
use tokio::time::Instant;

use super::custody::Custody;
use super::publish::whole_seconds;
use super::revision::pending;
use super::worker::Worker;
use super::{hooks, pacing, report};
use crate::error::{Error, Result};
use crate::plan::{Manifest, Stage, Stored, hook_events, locate};

/// Objects that need no pods are healthy within this time, and one status then says it all.
const FIRST_HEALTH: Duration = Duration::from_millis(300);

impl Worker {
    /// Goes on with the attempt, from its record.
    pub(super) async fn carry_on(&mut self) -> Result<()> {
        let stored = self.attempt_record().await?;
        self.attempt(stored, None, None).await
    }

    async fn attempt_record(&mut self) -> Result<Stored> {
        let attempt = self.status.ledger.attempt.clone().ok_or(Error::Outdated)?;
        self.trusted(&attempt).await?.ok_or(Error::Outdated)
    }

    /// Goes on with the attempt. Its objects, and how they are in the cluster, may be at hand.
    pub(super) async fn attempt(
        &mut self,
        mut stored: Stored,
        manifest: Option<Manifest>,
        live: Option<Vec<Option<Value>>>,
    ) -> Result<()> {
        let attempt = self.status.ledger.attempt.clone().ok_or(Error::Outdated)?;
        let result = self.run_attempt(&mut stored, attempt.action, manifest, live).await;
        let since = self.faulty_since.take().unwrap_or_else(whole_seconds);
        let is_patient = pacing::deadline(since, self.release.resource.timeout()) > Instant::now();
        match result {
            Err(error) if error.is_race() => Err(error),
            Err(error) if error.is_transient() && is_patient => {
                self.faulty_since = Some(since);
                Err(error)
            }
            Err(error) => self.fail(stored, attempt.action, &error).await,
            Ok(()) => Ok(()),
        }
    }

    async fn run_attempt(
        &mut self,
        stored: &mut Stored,
        action: Action,
        manifest: Option<Manifest>,
        live: Option<Vec<Option<Value>>>,
    ) -> Result<()> {
        let manifest = match manifest {
            Some(manifest) => manifest,
            None => self.manifest_of(&stored.record)?,
        };
        let [before, after] = hook_events(action).map_or([None; 2], |events| events.map(Some));
        let has_hooks = |stored: &Stored, event: Option<_>| {
            event.filter(|&event| !stored.record.hooks_for(event).is_empty())
        };
        if stored.entry.status != Status::Deployed {
            if stored.entry.stage != Some(Stage::PostHooks) {
                let first = has_hooks(stored, before);
                if let Some(event) = first {
                    self.run_hooks(stored, event).await?;
                }
                if !self.is_waiting() {
                    manifest.check_served(&self.release.catalog)?;
                    self.roll_out(&manifest.objects, action, live.filter(|_| first.is_none()))
                        .await?;
                }
                if self.is_waiting() {
                    return Ok(());
                }
                if let Some(event) = has_hooks(stored, after) {
                    self.begin_post_hooks(stored, event).await?;
                }
            } else if action != Action::Rollback
                && after.is_some_and(|event| hooks::are_yet_to_run(&stored.record, event))
            {
                // A retry: the hooks may have failed for want of an object. As in an adoption, expired Jobs stay gone.
                self.roll_out(&manifest.objects, Action::Adopt, None).await?;
                if self.is_waiting() {
                    return Ok(());
                }
            }
            if let Some(event) = has_hooks(stored, after) {
                self.run_hooks(stored, event).await?;
            }
            if self.is_waiting() {
                return Ok(());
            }
            self.finish(stored, action).await?;
        }
        self.promote(&manifest);
        Ok(())
    }

    async fn finish(&mut self, stored: &mut Stored, action: Action) -> Result<()> {
        let earlier =
            self.records.history.0.iter().filter(|entry| entry.status == Status::Deployed);
        for number in earlier.map(|entry| entry.number).collect::<Vec<_>>() {
            self.restate(number, Status::Superseded, None).await?;
        }
        let fallback =
            self.status.ledger.fallback.as_ref().or(self.status.ledger.deployed.as_ref());
        stored.record.info.status = Status::Deployed;
        stored.record.info.description = match action {
            Action::Install => "Install complete".into(),
            Action::Upgrade => "Upgrade complete".into(),
            Action::Rollback => {
                format!("Rollback to {}", fallback.map_or(0, |revision| revision.number))
            }
            Action::Adopt => "Adopted unchanged".into(),
        };
        self.save(stored).await
    }

    /// Makes the attempt the deployed revision.
    fn promote(&mut self, manifest: &Manifest) {
        let Some(mut revision) = self.status.ledger.attempt.take() else { return };
        let (status, catalog) = (&mut self.status, &self.release.catalog);
        let earlier = std::mem::replace(&mut status.objects, manifest.entries());
        let ledger = &mut status.ledger;
        // A rollback deletes no data, so that stays the release's until an approved upgrade or an uninstall.
        ledger.strays.extend(earlier);
        ledger.strays.retain(|stray| {
            let is_spared = |target: crate::cluster::Target| {
                target.id.holds_data()
                    && manifest.objects.iter().all(|object| object.target.id != target.id)
            };
            revision.action == Action::Rollback
                && locate(stray, catalog).ok().flatten().is_some_and(is_spared)
        });
        ledger.strays.shrink_to_fit();
        let may_roll_back = revision.action == Action::Upgrade
            && self.release.resource.on_failure() == OnFailure::Rollback;
        ledger.fallback =
            ledger.fallback.take().or(ledger.deployed.take()).filter(|_| may_roll_back);
        (revision.since, revision.harmless, revision.proven) =
            (Some(Time(whole_seconds())), false, false);
        (status.revision, status.chart) = (Some(revision.number), Some(revision.chart.clone()));
        let (label, done) = words(revision.action);
        let note = format!(
            "Revision {} is deployed, with {} {}",
            revision.number, revision.chart.name, revision.chart.version
        );
        ledger.deployed = Some(revision);
        self.cx.metrics.deployed(label, true);
        self.announce(done, &note);
        self.clear_setback();
        self.upkeep.overdue = false;
        self.quiet_until = Some(pacing::later(FIRST_HEALTH));
    }

    async fn fail(&mut self, mut stored: Stored, action: Action, error: &Error) -> Result<()> {
        stored.record.info.status = Status::Failed;
        stored.record.info.description = self.redact(&error.to_string());
        self.save(&mut stored).await?;
        if let Some(attempt) = &mut self.status.ledger.attempt {
            attempt.harmless = self.untouched;
        }
        self.cx.metrics.deployed(words(action).0, false);
        // Once it has outlasted `timeout`, a passing fault is a failure like any other.
        let timed_out = error.is_transient().then(|| Error::Outage(error.to_string()));
        self.set_back(timed_out.as_ref().unwrap_or(error));
        if self.inputs.behind || self.rollback_target(Custody::Failed).is_some() {
            self.reconsider();
        }
        Ok(())
    }

    /// Tries the failed attempt again as the same revision, from the hooks or objects that failed.
    pub(super) async fn reopen(&mut self) -> Result<()> {
        self.begin().await?;
        let mut stored = self.attempt_record().await?;
        let Some(attempt) = &mut self.status.ledger.attempt else { return Ok(()) };
        let (status, doing) = pending(attempt.action);
        if let Some([before, after]) = hook_events(attempt.action) {
            let event = if stored.entry.stage == Some(Stage::PostHooks) { after } else { before };
            hooks::reset_unless_done(&mut stored.record, event);
        }
        stored.record.info.status = status;
        stored.record.info.description =
            format!("{doing} {} {}", attempt.chart.name, attempt.chart.version);
        attempt.since = Some(Time(whole_seconds()));
        self.untouched = std::mem::take(&mut attempt.harmless);
        self.save(&mut stored).await?;
        self.attempt(stored, None, None).await
    }

    /// The revision to go back to, if the policy and the state of the newest call for that.
    pub(super) fn rollback_target(&self, custody: Custody) -> Option<&Revision> {
        let ledger = &self.status.ledger;
        let target = match custody {
            Custody::Failed if ledger.attempt.as_ref()?.action == Action::Upgrade => {
                ledger.fallback.as_ref().or(ledger.deployed.as_ref())
            }
            Custody::Settled if self.upkeep.overdue => ledger.fallback.as_ref(),
            _ => None,
        };
        let is_possible = |target: &&Revision| {
            self.records.history.get(target.number).is_some()
                && self.records.unusable != Some(target.number)
        };
        target
            .filter(is_possible)
            .filter(|_| self.release.resource.on_failure() == OnFailure::Rollback)
    }

    /// Deploys a copy of the last good revision, and remembers not to try the upgrade again.
    pub(super) async fn roll_back(&mut self) -> Result<()> {
        let failed = self.status.ledger.attempt.clone();
        let custody = if failed.is_some() { Custody::Failed } else { Custody::Settled };
        let target = self.rollback_target(custody).cloned().ok_or(Error::Outdated)?;
        self.begin().await?;
        let why = match &failed {
            Some(_) => self.attempt_record().await?.record.info.description,
            None => format!(
                "not healthy in time: {}",
                report::culprit(&self.status.objects).map(|(_, why)| why).unwrap_or_default()
            ),
        };
        let Some(Stored { mut record, entry }) = self.trusted(&target).await? else {
            self.records.unusable = Some(target.number);
            self.warn(
                "RollbackImpossible",
                &format!("The record of revision {} is not as it was written", target.number),
            );
            return Ok(());
        };
        let Some(bad) = failed.or(self.status.ledger.deployed.clone()) else { return Ok(()) };
        let message = self.redact(&format!(
            "Revision {} was rolled back to {}: {why}",
            bad.number, target.number
        ));
        self.status.ledger.rejected = Some(Rejected { inputs: bad.inputs, message });
        record.hooks.iter_mut().for_each(|hook| hook.last_run = <_>::default());
        let manifest = self.manifest_of(&record)?;
        let revision = Revision {
            number: self.records.history.next_number(),
            action: Action::Rollback,
            uid: None,
            ..target
        };
        let stored = self
            .open_revision(revision, record, &entry.salt.unwrap_or_default(), manifest.entries())
            .await?;
        self.untouched = bad.harmless;
        self.attempt(stored, Some(manifest), None).await
    }
}

/// An action's metric label and event reason.
fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Install => ("install", "Installed"),
        Action::Upgrade => ("upgrade", "Upgraded"),
        Action::Rollback => ("rollback", "RolledBack"),
        Action::Adopt => ("adopt", "Adopted"),
    }
}
