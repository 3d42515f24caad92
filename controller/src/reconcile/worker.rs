//! One resource's task: what it remembers between passes, and the pass itself.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use hrr_crd::status::{Health, Status};
use hrr_crd::{HelmRenderedRelease, OnExternalChange};
use hrr_objects::ObjectId;
use hrr_objects::redact::Redactor;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::custody::Custody;
use super::decide::{self, Facts, Step};
use super::deploy::Cleared;
use super::lanes::Lane;
use super::mailbox::Mailbox;
use super::observe::Records;
use super::prepare::InputState;
use super::publish::Event;
use super::registry::Key;
use super::report::Obstacle;
use super::setback::{Remedy, Setback};
use super::upkeep::Upkeep;
use super::{Context, identity, pacing};
use crate::cluster::Subscription;
use crate::error::{Error, Result};
use crate::plan::{Release, Stored, changed_answers};

/// A pass that has not come to rest after so many steps makes way for others.
const MAX_STEPS: usize = 16;
const AFTER_PANIC: Duration = Duration::from_secs(60);

pub struct Worker {
    pub(super) cx: Arc<Context>,
    pub(super) lane: Arc<Lane>,
    pub(super) mailbox: Arc<Mailbox>,
    /// Stays the same throughout a pass.
    pub(super) release: Release,
    /// By when its resource was at hand.
    pub(super) resource_seen: Instant,
    /// The resource as the server last had it.
    pub(super) latest: Arc<HelmRenderedRelease>,
    /// The status as it should be. Only this task writes it, so it is never behind.
    pub(super) status: Status,
    pub(super) redactor: Redactor,
    pub(super) records: Records,
    pub(super) inputs: InputState,
    pub(super) plan: Option<Box<Cleared>>,
    pub(super) upkeep: Upkeep,
    /// Whether the objects are known to be as the deployed revision left them.
    pub(super) untouched: bool,
    /// Watches on hooks and deletions that are waited for.
    pub(super) awaited: HashMap<ObjectId, Subscription>,
    /// The last failure of a step, until it has been got past.
    pub(super) setback: Option<Setback>,
    pub(super) failures: u32,
    /// Since when passing faults have kept the attempt from going on.
    pub(super) faulty_since: Option<Timestamp>,
    /// How many passes in a row could not observe, tend or report.
    troubles: u32,
    /// A status that is about to change again is not written before then.
    pub(super) quiet_until: Option<Instant>,
    pub(super) events: Vec<Event>,
    pub(super) pass: Box<Pass>,
}

/// What lasts for one pass.
#[derive(Default)]
pub struct Pass {
    pub waiting: Option<Obstacle>,
    pub alarm: Option<Instant>,
    /// The record last read or written.
    pub record: Option<Box<Stored>>,
    /// Whether the finalizer has been removed, and the resource with it.
    pub let_go: bool,
}

impl Worker {
    pub(super) fn new(
        cx: Arc<Context>,
        resource: Arc<HelmRenderedRelease>,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        let mut status = resource.status.clone().unwrap_or_default();
        let uid = resource.uid().unwrap_or_default();
        if status.ledger.uid != uid {
            // Restored from a backup: its records, if they come back too, are other Secrets.
            let ledger = &mut status.ledger;
            ledger
                .deployed
                .iter_mut()
                .chain(&mut ledger.attempt)
                .for_each(|revision| revision.uid = None);
            ledger.hold.iter_mut().for_each(|hold| {
                hold.generation = hold.generation.and(resource.metadata.generation)
            });
            ledger.uid = uid;
        }
        let client = cx.client.impersonating(&identity::user(&resource));
        Self {
            lane: cx.lanes.of(&Key::of(&*resource).namespace),
            inputs: InputState::new(&resource, &status),
            release: Release { client, resource: resource.clone(), catalog: Arc::default() },
            resource_seen: Instant::now(),
            latest: resource,
            cx,
            mailbox,
            status,
            redactor: Redactor::default(),
            records: Records::default(),
            plan: None,
            upkeep: Upkeep::default(),
            untouched: false,
            awaited: HashMap::new(),
            setback: None,
            failures: 0,
            faulty_since: None,
            troubles: 0,
            quiet_until: None,
            events: Vec::new(),
            pass: Box::default(),
        }
    }

    pub(super) async fn run(mut self: Box<Self>) {
        let mut catalogs = self.cx.discovery.subscribe();
        let mut alarm = None;
        loop {
            tokio::select! {
                () = self.mailbox.woken() => {}
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
                _ = catalogs.changed() => {
                    // Or tasks at rest would keep every earlier catalog alive.
                    self.release.catalog = catalogs.borrow().clone();
                    let changed = !changed_answers(&self.status.asked, &self.release.catalog).is_empty();
                    // A render, or a later step, may have failed for want of an API.
                    let lacked_api = self.inputs.failed || self.awaits(Remedy::NewKind);
                    if changed && self.release.resource.follow_cluster() || lacked_api {
                        self.mailbox.post(|mail| mail.stir());
                    }
                    // An object may be missing because its kind was.
                    if self.status.objects.iter().any(|object| object.health == Some(Health::Missing)) {
                        self.mailbox.wake();
                    }
                    continue;
                }
            }
            let turn = {
                let _queued = self.cx.metrics.waiting_for_worker();
                self.lane.passes.turn().await
            };
            let passed = AssertUnwindSafe(Box::pin(self.make_pass())).catch_unwind().await;
            drop(turn);
            alarm = std::mem::take(&mut *self.pass).alarm;
            if passed.is_err() {
                tracing::error!(resource = %self.key(), "a pass panicked; starting afresh from the cluster");
                *self = Self::new(self.cx.clone(), self.latest.clone(), self.mailbox.clone());
                sleep(AFTER_PANIC).await;
                self.mailbox.wake();
            }
        }
    }

    async fn make_pass(&mut self) {
        let started = Instant::now();
        self.read_mail();
        let mut outcome = match self.release.resource.metadata.deletion_timestamp {
            Some(_) => self.finalize().await,
            None => self.advance().await,
        };
        if self.pass.waiting.is_none() {
            self.awaited = HashMap::new();
        }
        if !self.pass.let_go && !outcome.as_ref().is_err_and(Error::is_race) {
            outcome = self.report(outcome.as_ref().err()).await.and(outcome);
        }
        self.post_events().await;
        match &outcome {
            Ok(()) => self.troubles = 0,
            Err(error) => {
                self.records.forget();
                let delay = pacing::retry_delay(
                    error.class().1,
                    self.troubles,
                    self.release.resource.interval(),
                );
                self.wake_at(pacing::later(delay));
                self.troubles += 1;
                self.log(error);
            }
        }
        if let Some(setback) = self.setback.as_ref().filter(|setback| setback.retry_at > started) {
            self.wake_at(setback.retry_at);
        }
        let result = if outcome.is_err() || self.setback.is_some() { "error" } else { "success" };
        self.cx.metrics.reconciled(result, started.elapsed());
    }

    /// Takes steps until there is nothing to do but wait.
    async fn advance(&mut self) -> Result<()> {
        // A lost field can hide a change as well as cause one, so this does not wait for a deploy.
        if self.cx.own_crd.doubts(&self.release.resource).await && !self.vouch().await? {
            return Ok(());
        }
        for _ in 0..MAX_STEPS {
            let custody = self.observe().await?;
            let step = decide::next(&self.facts(custody));
            tracing::debug!(resource = %self.key(), ?custody, ?step);
            let performed = match step {
                Step::Rest => {
                    self.note_held_revision();
                    return Ok(());
                }
                Step::Tend if self.tend(custody).await? => return Ok(()),
                Step::Tend => continue,
                Step::Hold(cause) => {
                    self.hold(cause);
                    continue;
                }
                Step::EndHold => {
                    self.end_hold();
                    continue;
                }
                Step::AwaitCli(until) => {
                    self.await_cli(until);
                    continue;
                }
                Step::SeekSurvivors => self.seek_survivors().await,
                Step::Sweep => self.sweep().await,
                Step::Prepare => self.prepare(custody).await,
                Step::Deploy => self.deploy().await,
                Step::Continue => self.carry_on().await,
                Step::RollBack => self.roll_back().await,
            };
            if let Err(error) = performed {
                self.set_back(&error);
            }
        }
        self.wake_at(pacing::later(Duration::from_secs(1)));
        Ok(())
    }

    fn facts(&mut self, custody: Custody) -> Facts {
        let now = Instant::now();
        if self.inputs.due > now {
            self.wake_at(self.inputs.due);
        }
        let (resource, ledger) = (&self.release.resource, &self.status.ledger);
        let reverts = resource.on_external_change() == OnExternalChange::Revert;
        let fetching = self.inputs.is_fetching();
        Facts {
            custody,
            remembers: ledger.remembers(),
            hold: ledger.hold.as_ref().map(|hold| hold.cause),
            hold_is_over: reverts
                || ledger
                    .hold
                    .as_ref()
                    .is_some_and(|hold| hold.generation != resource.metadata.generation),
            suspended: resource.suspend(),
            paused: self.pass.waiting.is_some()
                || self.setback.as_ref().is_some_and(|setback| setback.retry_at > now),
            should_roll_back: self.rollback_target(custody).is_some(),
            planned: self.plan.is_some(),
            inputs_due: self.inputs.due <= now && !fetching,
            now: Timestamp::now(),
        }
    }

    /// Ends the current step until something wakes the task.
    pub(super) fn wait(&mut self, reason: &'static str, message: &str) {
        self.pass.waiting = Some(Obstacle::passing(reason, self.redact(message)));
    }

    /// Like [`Worker::wait`], but fails once `timeout` has passed since `start`.
    pub(super) fn wait_for(
        &mut self,
        reason: &'static str,
        what: &str,
        start: Timestamp,
    ) -> Result<()> {
        let deadline = pacing::deadline(start, self.release.resource.timeout());
        if deadline <= Instant::now() {
            return Err(Error::Timeout(what.into()));
        }
        self.wake_at(deadline);
        self.wait(reason, &format!("Waiting for {what}"));
        Ok(())
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.pass.waiting.is_some()
    }

    pub(super) fn wake_at(&mut self, when: Instant) {
        self.pass.alarm = Some(self.pass.alarm.map_or(when, |alarm| alarm.min(when)));
    }

    pub(super) fn key(&self) -> Key {
        Key::of(&*self.latest)
    }
}
