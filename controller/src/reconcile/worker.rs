//! One resource's task. It sleeps until a watch or an alarm wakes it, takes a permit, and makes a pass: it observes,
//! decides the next step and has an action take it, until nothing is left to do, and then reports.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use hrr_crd::ledger::Revision;
use hrr_crd::status::Health;
use hrr_crd::{HelmRenderedRelease, OnFailure};
use hrr_desired::changed_answers;
use hrr_objects::Catalog;
use hrr_state::backoff::{Backoff, Remedy};
use hrr_state::conditions::{ConditionInputs, NotReady};
use hrr_state::deletion::{self, DeletionFacts, DeletionStep};
use hrr_state::next::{self, Facts, Step};
use hrr_state::peers::Key;
use hrr_state::release::ReleaseState;
use hrr_state::{Reporter, after};
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::Instrument;

use super::actions::check::{BlockedUpgrade, check_objects};
use super::actions::resume::{Progress, resume};
use super::actions::{Outcome, Wait, crds, external, open, prepare, prerequisites, uninstall};
use super::inputs::{Found, InputTracker};
use super::monitor::Monitor;
use super::publisher::Publisher;
use super::runtime::{Mailbox, Tenant};
use super::{Context, identity};
use crate::cluster::Inbox;
use crate::error::{Doing, Error, Result};
use crate::helm::{Release, Storage};
use crate::operator::CrdState;

/// A pass that has not come to rest after so many steps makes way for others, for [`AFTER_MAX_STEPS`].
const MAX_STEPS: usize = 24;
const AFTER_MAX_STEPS: Duration = Duration::from_secs(1);
const AFTER_PANIC: Duration = Duration::from_secs(60);
/// The first pause before a new RoleBinding is relied on.
const BINDING_POLL: Duration = Duration::from_millis(20);
const WAY_OUT: &str = "; to delete the resource and leave the release, set deletionPolicy: Orphan";

/// All of a task's state. It is only a cache: what a restart needs is in the resource's status, the records and the memos.
pub struct Worker {
    cx: Arc<Context>,
    tenant: Arc<Tenant>,
    mailbox: Arc<Mailbox>,
    /// Its resource stays the same throughout a pass.
    release: Release,
    storage: Storage,
    reporter: Reporter,
    publisher: Publisher,
    inputs: InputTracker,
    monitor: Monitor,
    progress: Progress,
    backoff: Backoff,
    /// How many passes in a row could not observe, check the objects or report.
    broken_passes: u32,
}

/// How a pass ended, apart from an error.
#[derive(Default)]
struct Pass {
    wait: Option<Wait>,
    /// When the next pass is due for a reason that no owner of state knows.
    alarm: Option<Timestamp>,
    /// Whether the finalizer has been removed, so that there is no resource to report to.
    is_let_go: bool,
}

impl Worker {
    pub fn new(
        cx: Arc<Context>,
        resource: Arc<HelmRenderedRelease>,
        mailbox: Arc<Mailbox>,
    ) -> Self {
        let (tenant, reporter) = (cx.tenants.of(resource.home()), Reporter::new(&resource));
        let behind = reporter.status().observed_generation != resource.metadata.generation;
        let client = cx.client.impersonating(&identity::user(&resource));
        Self {
            release: Release { client, resource: resource.clone(), catalog: Arc::default() },
            storage: Storage::default(),
            publisher: Publisher::new(cx.clone(), resource),
            inputs: InputTracker::new(
                &cx,
                tenant.clone(),
                &mailbox.waker,
                reporter.status(),
                behind,
            ),
            monitor: Monitor::new(Inbox::new(&cx.watches, &mailbox.waker)),
            progress: Progress::default(),
            backoff: Backoff::default(),
            broken_passes: 0,
            reporter,
            cx,
            tenant,
            mailbox,
        }
    }

    pub async fn run(mut self: Box<Self>) {
        let mut catalogs = self.cx.discovery.subscribe();
        let mut alarm: Option<Instant> = None;
        loop {
            tokio::select! {
                () = self.mailbox.waker.notified() => {}
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
                _ = catalogs.changed() => {
                    self.take_catalog(catalogs.borrow().clone());
                    continue;
                }
            }
            let permit = {
                let _queued = self.cx.metrics.waiting_for_worker();
                self.tenant.passes.acquire().await
            };
            // At the level of errors, the span names the resource in every line that is logged at all.
            let span =
                tracing::error_span!("pass", resource = %Key::of(&self.release.resource.metadata));
            let passed = AssertUnwindSafe(Box::pin(self.pass().instrument(span.clone())))
                .catch_unwind()
                .await;
            drop(permit);
            let Ok(due) = passed else {
                tracing::error!(parent: span, "the pass panicked; starting afresh from the cluster");
                *self = Self::new(
                    self.cx.clone(),
                    self.publisher.latest().clone(),
                    self.mailbox.clone(),
                );
                sleep(AFTER_PANIC).await;
                self.mailbox.wake();
                continue;
            };
            alarm = due.and_then(|due| {
                Instant::now().checked_add(
                    due.duration_since(Timestamp::now()).try_into().unwrap_or_default(),
                )
            });
        }
    }

    /// Takes in a new catalog. Even a task at rest does, or it would keep the earlier one alive.
    fn take_catalog(&mut self, catalog: Arc<Catalog>) {
        self.release.catalog = catalog;
        let status = self.reporter.status();
        let has_changed = !changed_answers(&status.asked, &self.release.catalog).is_empty();
        // A render, or a later step, may have failed for want of an API.
        let lacked_api = self.inputs.has_failed() || self.backoff.awaits(Remedy::NewKind);
        if has_changed && self.release.resource.follow_cluster() || lacked_api {
            self.inputs.note_change();
        }
        // An object may be missing because its kind was.
        if status.objects.iter().any(|object| object.health == Some(Health::Missing)) {
            self.mailbox.wake();
        }
    }

    /// Returns when the next pass is due, if nothing wakes the task before.
    async fn pass(&mut self) -> Option<Timestamp> {
        let (started, timer) = (Timestamp::now(), Instant::now());
        let mut pass = Pass::default();
        self.take_changes(started);
        let mut result = match self.release.resource.metadata.deletion_timestamp {
            Some(_) => self.finalize(&mut pass).await,
            None => self.advance(&mut pass).await,
        };
        self.storage.end_pass();
        self.progress.end_pass();
        if pass.wait.is_none() {
            self.monitor.stop_awaiting();
        }
        let mut deferred = None;
        if !pass.is_let_go && !result.as_ref().is_err_and(Error::is_race) {
            match self.publish(pass.wait.as_ref(), result.as_ref().err()).await {
                Ok(due) => deferred = due,
                Err(error) => result = Err(error),
            }
        }
        self.publisher.post_events(&mut self.reporter).await;
        if let Err(error) = &result {
            self.storage.invalidate();
            let delay = error.class().1.delay(self.broken_passes, self.release.resource.interval());
            pass.alarm = Some(after(Timestamp::now(), delay));
            self.log(error);
        }
        self.broken_passes = if result.is_ok() { 0 } else { self.broken_passes.saturating_add(1) };
        let is_error = result.is_err() || self.backoff.failure().is_some();
        self.cx.metrics.reconciled(if is_error { "error" } else { "success" }, timer.elapsed());

        let own = [
            pass.alarm,
            deferred,
            pass.wait.and_then(|wait| wait.alarm),
            self.backoff.paused_until(started),
        ];
        // This pass has seen whatever was due when it began.
        let others =
            self.inputs.alarms().chain(self.monitor.alarms()).filter(|alarm| *alarm > started);
        others.chain(own.into_iter().flatten()).min()
    }

    /// Takes in a new version of the resource, and changes of what the last render depended on.
    fn take_changes(&mut self, now: Timestamp) {
        let resource = self.publisher.begin_pass(self.mailbox.take());
        let before = std::mem::replace(&mut self.release.resource, resource.clone());
        let is_requested = self.reporter.take_request(&resource);
        if is_requested {
            self.storage.invalidate();
        }
        if is_requested || resource.metadata.generation != before.metadata.generation {
            // Nothing that was learnt before is relied on.
            self.release.client = self.cx.client.impersonating(&identity::user(&resource));
            self.storage.mark_stale();
            self.monitor.invalidate();
            self.backoff.clear();
            self.inputs.start_over(is_requested);
            self.replan();
        }
        // A new annotation may be the approval of a plan.
        let is_stopped = self.reporter.status().plan.is_some() || self.backoff.failure().is_some();
        if self.inputs.take_changes(now)
            || is_stopped && resource.annotations() != before.annotations()
        {
            self.replan();
        }
        if self.monitor.take_crd_change(now) {
            self.inputs.recheck_crds();
        }
    }

    /// Looks at the inputs again at once, even if that failed a moment ago.
    fn replan(&mut self) {
        self.inputs.invalidate();
        self.backoff.lift();
    }

    async fn observe(&mut self) -> Result<ReleaseState> {
        self.release.catalog =
            self.cx.discovery.current().await.doing("discover", "the cluster's APIs")?;
        self.storage
            .watch(&self.release, || Inbox::new(&self.cx.watches, &self.mailbox.waker))
            .await;
        let mut pause = BINDING_POLL;
        let state = loop {
            match self.storage.observe(&self.release, self.reporter.ledger_mut()).await {
                Err(refusal) if refusal.is_forbidden() => {
                    self.tenant
                        .binding
                        .grant(&self.cx.client, &self.release.resource, refusal)
                        .await?;
                    sleep(pause).await;
                    pause *= 2;
                }
                observed => break observed?,
            }
        };
        if self.storage.take_change() {
            self.replan();
        }
        self.inputs.recall_secrets(&self.release, &mut self.reporter).await?;
        Ok(state)
    }

    /// Takes steps until there is nothing to do but wait.
    async fn advance(&mut self, pass: &mut Pass) -> Result<()> {
        // A lost field can hide a change as well as cause one, so this check does not wait for a deploy.
        if self.cx.own_crd.may_have_lost_fields(&self.release.resource).await
            && self.publisher.check_schema().await? == CrdState::Deleting
        {
            return Ok(());
        }
        for _ in 0..MAX_STEPS {
            let state = self.observe().await?;
            let step = next::next(&self.facts(state, pass.wait.is_some()));
            tracing::debug!(?state, ?step);
            if let Step::Hold(_) = step {
                pass.wait = None;
            }
            match self.perform(step, state).await {
                Ok(Outcome::Done) if matches!(step, Step::CheckObjects | Step::Rest) => {
                    return Ok(());
                }
                Ok(Outcome::Done | Outcome::Reobserve) => {}
                Ok(Outcome::Replan) => self.replan(),
                Ok(Outcome::Wait(wait)) => pass.wait = Some(wait),
                Ok(Outcome::Failed(error)) => {
                    self.reporter
                        .ledger()
                        .attempt()
                        .inspect(|attempt| self.cx.metrics.count_failure(attempt.action));
                    self.record_failure(&error, "");
                    // A new spec or a rollback does not wait for the pause.
                    if self.inputs.is_behind()
                        || self.rollback_target(ReleaseState::Failed).is_some()
                    {
                        self.replan();
                    }
                }
                // A check that fails must not put off a deploy, so it begins no pause.
                Err(error) if step == Step::CheckObjects => return Err(error),
                Err(error) => self.record_failure(&error, ""),
            }
        }
        pass.alarm = Some(after(Timestamp::now(), AFTER_MAX_STEPS));
        Ok(())
    }

    fn facts(&self, state: ReleaseState, is_waiting: bool) -> Facts {
        let (resource, ledger, now) =
            (&self.release.resource, self.reporter.ledger(), Timestamp::now());
        Facts {
            state,
            remembers: ledger.remembers(),
            hold: ledger.hold().map(|hold| hold.cause),
            hold_is_over: next::hold_is_over(resource, ledger),
            suspended: resource.suspend(),
            paused: is_waiting || self.backoff.paused_until(now).is_some(),
            should_roll_back: self.rollback_target(state).is_some(),
            finding: self.inputs.finding(),
            inputs_due: self.inputs.is_due(now),
            now,
        }
    }

    fn rollback_target(&self, state: ReleaseState) -> Option<&Revision> {
        let target =
            next::rollback_target(state, self.reporter.ledger(), self.monitor.is_overdue())?;
        (self.release.resource.on_failure() == OnFailure::Rollback
            && self.storage.has_usable(target))
        .then_some(target)
    }

    /// Calls the step's action, with the state that it may touch.
    async fn perform(&mut self, step: Step, state: ReleaseState) -> Result<Outcome> {
        let rollback_target =
            self.rollback_target(state).filter(|_| step == Step::RollBack).cloned();
        let Self {
            cx,
            release,
            storage,
            reporter,
            publisher,
            inputs,
            monitor,
            progress,
            backoff,
            ..
        } = self;
        match step {
            Step::Rest => reporter.show_held_revision(storage.history()),
            Step::Hold(cause) => {
                reporter.begin_hold(cause, release.resource.metadata.generation);
                reporter.show_held_revision(storage.history());
                monitor.invalidate();
                inputs.take_found();
                backoff.clear();
            }
            Step::EndHold => {
                inputs.set_behind(true);
                return Ok(external::end_hold(release, storage, reporter));
            }
            Step::AwaitCli(until) => return Ok(external::await_cli(until)),
            Step::SeekSurvivors => {
                return external::seek_survivors(release, storage, reporter, monitor).await;
            }
            Step::Sweep => {
                return external::sweep(release, storage, reporter, publisher, monitor)
                    .await
                    .inspect(|_| backoff.clear());
            }
            Step::Prepare => {
                return prepare::prepare(
                    release,
                    state,
                    storage.history(),
                    cx.peers(),
                    reporter,
                    inputs,
                    backoff,
                )
                .await;
            }
            Step::RepairCrds => {
                let Some(Found::Crds(wanted, chart)) = inputs.take_found() else {
                    return Err(Error::Outdated);
                };
                let repaired =
                    crds::repair(release, reporter, publisher, monitor, &wanted, &chart).await;
                inputs.looked(repaired.as_ref().err());
                repaired?;
                prepare::settle(release, state, reporter, inputs, backoff);
            }
            Step::ApplyPrerequisites => {
                let Some(Found::Plan(mut plan)) = inputs.take_found() else {
                    return Err(Error::Outdated);
                };
                let outcome =
                    prerequisites::apply(release, reporter, publisher, monitor, &mut plan).await?;
                inputs.set_found(Found::Plan(plan));
                return Ok(outcome);
            }
            Step::Deploy => {
                let Some(Found::Plan(plan)) = inputs.take_found() else {
                    return Err(Error::Outdated);
                };
                backoff.dismiss();
                let opened =
                    open::deploy(release, state, storage, reporter, publisher, *plan).await;
                inputs.plan_used(release.resource.interval(), opened.is_ok());
                *progress = opened?;
            }
            Step::Retry => {
                inputs.take_found();
                *progress = open::retry(release, storage, reporter, publisher).await?;
            }
            Step::RollBack => {
                let target = rollback_target.ok_or(Error::Outdated)?;
                if let Some(opened) =
                    open::roll_back(release, storage, reporter, publisher, target).await?
                {
                    *progress = opened;
                    backoff.dismiss();
                }
            }
            Step::Resume => {
                let outcome =
                    resume(release, storage, reporter, monitor, progress, inputs.is_behind())
                        .await?;
                if let Outcome::Done = outcome {
                    backoff.clear();
                }
                return Ok(outcome);
            }
            Step::CheckObjects => {
                let blocked = if inputs.is_fetching() {
                    BlockedUpgrade::Fetching
                } else {
                    BlockedUpgrade::Waiting
                };
                let blocked = backoff.awaits(Remedy::Deletion).then_some(blocked);
                return check_objects(
                    release, state, storage, reporter, publisher, monitor, blocked,
                )
                .await;
            }
        }
        Ok(Outcome::Done)
    }

    /// The pass for a resource that is being deleted.
    async fn finalize(&mut self, pass: &mut Pass) -> Result<()> {
        if self.publisher.has_finalizer() {
            match self.take_deletion_step().await {
                Ok(None) => return Ok(()),
                Ok(Some(Outcome::Wait(wait))) => {
                    pass.wait = Some(wait);
                    return Ok(());
                }
                Ok(Some(_)) => {}
                Err(error) if error.is_race() => return Err(error),
                // The permissions are going with the namespace, and will not come back.
                Err(error)
                    if error.is_forbidden()
                        && identity::namespace_is_ending(
                            &self.cx.client,
                            &self.release.resource,
                        )
                        .await? =>
                {
                    uninstall::report_leftovers(&self.release, &mut self.reporter, &error);
                }
                Err(error) => {
                    self.record_failure(&error, WAY_OUT);
                    return Ok(());
                }
            }
            // The task ends as soon as the resource is gone, so its events go first.
            self.publisher.post_events(&mut self.reporter).await;
            self.publisher.set_finalizer(false).await?;
        }
        pass.is_let_go = true;
        Ok(())
    }

    /// `None` if the step is to rest. The resource is let go after any other outcome but a wait.
    async fn take_deletion_step(&mut self) -> Result<Option<Outcome>> {
        let ledger = self.reporter.ledger();
        let first = deletion::first_step(DeletionFacts {
            policy: self.release.resource.deletion_policy(),
            crd_deleting: self.cx.own_crd.state() == CrdState::Deleting,
            may_have_release: ledger.remembers() || ledger.intent().is_some(),
            paused: self.backoff.paused_until(Timestamp::now()).is_some(),
            uninstall_seen: self.storage.saw_uninstall(ledger),
        });
        let step = match first {
            Some(step) => step,
            None if self.publisher.check_schema().await? == CrdState::Deleting => {
                DeletionStep::LetGo
            }
            None => {
                // Nothing corrects this observation afterwards, so it must show a revision that Helm's CLI has just begun.
                self.storage.invalidate();
                deletion::next_step(self.observe().await?, self.reporter.ledger(), Timestamp::now())
            }
        };
        tracing::debug!(?step);
        let Self { cx, release, storage, reporter, publisher, monitor, .. } = self;
        Ok(Some(match step {
            DeletionStep::Rest => return Ok(None),
            DeletionStep::LetGo => Outcome::Done,
            DeletionStep::AwaitCli(until) => external::await_cli(until),
            DeletionStep::Sweep => {
                external::sweep(release, storage, reporter, publisher, monitor).await?
            }
            DeletionStep::Uninstall => {
                uninstall::uninstall(release, cx.peers(), storage, reporter, publisher, monitor)
                    .await?
            }
        }))
    }

    /// Notes that a step failed. `advice` is added to the message in status.
    fn record_failure(&mut self, error: &Error, advice: &str) {
        self.storage.invalidate();
        self.inputs.invalidate();
        let failure = error.failure(self.reporter.redact(&error.to_string()) + advice);
        self.backoff.record_failure(failure, self.release.resource.interval(), Timestamp::now());
        self.log(error);
    }

    /// Reports where the release stands. `error` is what ended the pass early.
    async fn publish(
        &mut self,
        wait: Option<&Wait>,
        error: Option<&Error>,
    ) -> Result<Option<Timestamp>> {
        let reporter = &mut self.reporter;
        let waiting =
            wait.map(|wait| NotReady::reconciling(wait.reason, reporter.redact(&wait.message)));
        let broken =
            error.map(|error| error.failure(reporter.redact(&error.to_string())).not_ready);
        let inputs = ConditionInputs {
            not_ready: waiting
                .as_ref()
                .or(broken.as_ref())
                .or(self.backoff.failure().map(|it| &it.not_ready)),
            behind: self.inputs.is_behind(),
            fetching: self.inputs.is_fetching(),
            contest: self.monitor.contest(),
            overdue: self.monitor.is_overdue(),
            awaits_controllers: self.monitor.awaits_controllers(reporter.status()),
            quiet_until: self.inputs.quiet_until().max(self.monitor.quiet_until()),
            now: Timestamp::now(),
        };
        self.publisher.publish(reporter, &inputs).await
    }

    fn log(&self, error: &Error) {
        if !error.is_race() {
            tracing::warn!(reason = %error.class().0, "{}", self.reporter.redact(&error.to_string()));
        }
    }
}
