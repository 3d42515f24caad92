//! Looks at the chart, the values and the cluster's answers, and leaves what it finds with the [`InputTracker`].
//!
//! Nothing of the release is written here. A plan that must wait for approval is shown in status, and its memo is stored.

use std::task::Poll;

use hrr_crd::{annotations, status};
use hrr_desired::{Candidate, Inputs, digests};
use hrr_state::Reporter;
use hrr_state::backoff::{Backoff, Retry};
use hrr_state::records::History;
use hrr_state::release::ReleaseState;
use hrr_state::rendering::RenderMode;

use super::Outcome;
use crate::error::Result;
use crate::helm::{Release, memo, records};
use crate::plan::{Plan, Planner, Proposal, check_permissions, salt};
use crate::reconcile::inputs::{ApprovedPlan, Found, InputTracker, Prerequisites};
use crate::reconcile::peers::Peers;

/// Waits for dependencies. While the chart is being fetched it is done for now, and the tracker is not due.
pub async fn prepare(
    release: &Release,
    state: ReleaseState,
    history: &History,
    peers: Peers<'_>,
    reporter: &mut Reporter,
    inputs: &mut InputTracker,
    backoff: &mut Backoff,
) -> Result<Outcome> {
    let outcome = async {
        peers.check_claim(release, reporter.ledger(), history).await?;
        let Some(candidate) = gather(release, state, history, reporter, inputs, backoff).await?
        else {
            return Ok(Outcome::Done);
        };
        let found = match propose(release, state, history, peers, reporter, inputs, &candidate)
            .await?
        {
            Look::Waiting(outcome) => return Ok(outcome),
            Look::Same => Found::Unchanged,
            Look::Rendered(crds) if state == ReleaseState::Deployed => {
                Found::Crds(crds, candidate.inputs.summary)
            }
            Look::Rendered(_) => {
                // A looked-up object that changed without effect is no reason to run a failed attempt's hooks early.
                if inputs.dismiss_changed_lookups() {
                    backoff.restore();
                }
                Found::Unchanged
            }
            Look::Plan(plan) => {
                return check_approval(release, history, reporter, inputs, backoff, *plan).await;
            }
        };
        if let Found::Unchanged = found {
            settle(release, state, reporter, inputs, backoff);
        }
        inputs.set_found(found);
        Ok(Outcome::Done)
    };
    let outcome: Result<Outcome> = outcome.await;
    inputs.looked(outcome.as_ref().err());
    // Inputs that cannot be deployed are not those of the plan that waited.
    if outcome.as_ref().is_err_and(|error| error.class().1 == Retry::AfterChange) {
        reporter.withdraw_plan();
    }
    outcome
}

/// Notes that there is nothing new to deploy.
pub fn settle(
    release: &Release,
    state: ReleaseState,
    reporter: &mut Reporter,
    inputs: &mut InputTracker,
    backoff: &mut Backoff,
) {
    reporter.withdraw_plan();
    inputs.settle(release.resource.interval());
    keep_deployed(state, reporter, backoff);
}

/// Unless an attempt has failed and is to be retried, the deployed revision is all that is asked for.
fn keep_deployed(state: ReleaseState, reporter: &mut Reporter, backoff: &mut Backoff) {
    if state != ReleaseState::Failed {
        reporter.show_deployed_chart();
        backoff.clear();
    }
}

/// The chart and values. `None` while the chart is being fetched, or if its source is down and can be done without.
async fn gather(
    release: &Release,
    state: ReleaseState,
    history: &History,
    reporter: &mut Reporter,
    inputs: &mut InputTracker,
    backoff: &mut Backoff,
) -> Result<Option<Candidate>> {
    let references = inputs.read_references(release, reporter.redactor()).await?;
    let salt = salt(history);
    let spec = digests::spec(&salt, &release.resource, &references.values);
    let (ledger, plan_waits) = (reporter.ledger(), reporter.status().plan.is_some());
    let is_newest = state.revision(ledger).is_some_and(|newest| newest.spec == spec);
    // A failure, a waiting plan and a rollback each show that another spec than the newest revision's has been looked at.
    if backoff.failure().is_none() && !plan_waits && ledger.rejected().is_none() {
        inputs.set_behind(!is_newest);
    }
    let fetched = match inputs.fetch(release, &references, reporter) {
        Poll::Pending => return Ok(None),
        // The source is down, but it would give what the newest revision has.
        Poll::Ready(Err(_)) if is_newest && !plan_waits => {
            let wants_render = inputs.rerender_reasons(release, reporter.status()).any();
            let cached = inputs.cached_chart(release, &references, reporter.status());
            let Some(cached) = cached.filter(|_| wants_render) else {
                inputs.postpone(release.resource.interval());
                inputs.set_found(Found::Unchanged);
                keep_deployed(state, reporter, backoff);
                return Ok(None);
            };
            cached
        }
        Poll::Ready(fetched) => fetched?,
    };
    Ok(Some(Candidate {
        inputs: Inputs::new(&release.resource, &references.values, fetched)?,
        salt,
        spec,
    }))
}

enum Look {
    /// A dependency is not ready.
    Waiting(Outcome),
    /// The inputs call for no revision, which took no render to see.
    Same,
    /// A render has shown that they call for no revision. These are the chart's CRDs.
    Rendered(Vec<serde_json::Value>),
    Plan(Box<Plan>),
}

/// Renders the candidate if there is a reason to. A new revision waits for the release's dependencies.
async fn propose(
    release: &Release,
    state: ReleaseState,
    history: &History,
    peers: Peers<'_>,
    reporter: &mut Reporter,
    inputs: &mut InputTracker,
    candidate: &Candidate,
) -> Result<Look> {
    let mode = RenderMode::of(state, reporter.ledger(), &candidate.digest());
    if mode == RenderMode::Rejected {
        return Ok(Look::Same);
    }
    reporter.ledger_mut().clear_rejected();
    let is_replay = matches!(mode, RenderMode::Replay(_));
    if is_replay {
        reporter.ledger_mut().relabel(candidate.spec.clone(), candidate.inputs.summary.clone());
        if !inputs.rerender_reasons(release, reporter.status()).any() {
            return Ok(Look::Same);
        }
    } else if let wait @ Outcome::Wait(_) =
        peers.await_dependencies(release, reporter.ledger_mut()).await?
    {
        return Ok(Look::Waiting(wait));
    }
    let causes =
        inputs.changed_lookups().iter().map(|lookup| format!("{lookup} changed")).collect();
    let (status, redactor) = reporter.status_and_redactor();
    let mut planner =
        Planner { release, status, history, observer: peers.client, redactor, renderer: inputs };
    match planner.propose(candidate, mode, causes).await? {
        Proposal::Rejected => Ok(Look::Same),
        Proposal::Unchanged { draft, is_identical } => {
            if is_identical {
                reporter.set_asked(&draft.asked);
            }
            Ok(Look::Rendered(draft.manifest.crds))
        }
        // Only now is it known that a replay makes a revision.
        Proposal::Plan(plan) if is_replay => {
            match peers.await_dependencies(release, reporter.ledger_mut()).await? {
                Outcome::Done => Ok(Look::Plan(plan)),
                wait => Ok(Look::Waiting(wait)),
            }
        }
        Proposal::Plan(plan) => Ok(Look::Plan(plan)),
    }
}

/// Hands a permitted plan on, unless it needs an approval that it lacks. Then it is shown in status instead, and its memo
/// is stored, so that exactly this plan can be made again.
async fn check_approval(
    release: &Release,
    history: &History,
    reporter: &mut Reporter,
    inputs: &mut InputTracker,
    backoff: &mut Backoff,
    mut plan: Plan,
) -> Result<Outcome> {
    check_permissions(release, &plan).await?;
    if let Some(why) = plan.approval_reason(release) {
        let digest = plan.digest(release);
        if release.resource.annotation(annotations::APPROVED_PLAN).map(str::trim) != Some(&digest) {
            let before = records::earlier_bodies(release, history, reporter.redactor()).await?;
            let summary = plan.summary(why, &plan.operations(release, &before).await?);
            let memo = Some(memo::save(release, reporter.status(), &plan.draft.memo).await?);
            reporter.show_plan(status::Plan { digest, summary, memo }, plan.shown_causes());
            reporter.set_asked(&plan.draft.asked);
            inputs.settle(release.resource.interval());
            backoff.clear();
            return Ok(Outcome::Done);
        }
        // A person has looked, so the cluster may cause a few more upgrades in a row.
        plan.revision.followed = 0;
    }
    inputs.set_found(Found::Plan(Box::new(ApprovedPlan {
        plan,
        prerequisites: Prerequisites::Unapplied,
    })));
    Ok(Outcome::Done)
}
