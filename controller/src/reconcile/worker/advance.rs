//! The steps of a resource that is not being deleted: from each step that [`next::next`] picks to its action.

use std::time::Duration;

use hrr_crd::OnFailure;
use hrr_crd::ledger::Revision;
use hrr_state::after;
use hrr_state::backoff::Remedy;
use hrr_state::next::{self, Facts, Step};
use hrr_state::release::ReleaseState;
use jiff::Timestamp;

use super::{Pass, Worker};
use crate::error::{Error, Result};
use crate::operator::CrdState;
use crate::reconcile::actions::check::{BlockedUpgrade, check_objects};
use crate::reconcile::actions::resume::resume;
use crate::reconcile::actions::{Outcome, crds, external, open, prepare, prerequisites};
use crate::reconcile::inputs::Found;

/// A pass that has not come to rest after so many steps makes way for others, for [`AFTER_MAX_STEPS`].
const MAX_STEPS: usize = 24;
const AFTER_MAX_STEPS: Duration = Duration::from_secs(1);

impl Worker {
    /// Takes steps until there is nothing to do but wait.
    pub(super) async fn advance(&mut self, pass: &mut Pass) -> Result<()> {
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
}
