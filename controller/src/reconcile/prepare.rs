//! Finds out whether anything is to be deployed, and if so has the plan made. Nothing of the release is written here,
//! except to retry a failed attempt or to repair a CRD.

use std::collections::BTreeSet;
use std::time::Duration;

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::{Asked, Ledger, Status};
use tokio::time::Instant;

use super::custody::Custody;
use super::deploy::Cleared;
use super::fetch::Fetch;
use super::pacing;
use super::worker::Worker;
use crate::cluster::{Subscription, View};
use crate::error::{Result, Retry};
use crate::plan::{
    Candidate, Course, Draft, Inputs, Plan, Proposal, References, changed_answers, digest, salt,
};

/// How often a source that is down is asked again. The sources keep their own pauses, and any `Retry-After`.
const OUTAGE_POLL: Duration = Duration::from_secs(15);

/// What a task knows of its chart, its values and the cluster's answers.
pub struct InputState {
    /// When to look at them again.
    pub due: Instant,
    /// Whether the spec may differ from what was last looked at.
    pub behind: bool,
    /// Whether the source is to be asked whatever is cached.
    pub forced: bool,
    /// Whether to render even if the chart and values are unchanged.
    pub must_render: bool,
    /// Whether the last look ended in an error.
    pub failed: bool,
    pub changed_lookups: BTreeSet<String>,
    pub fetch: Option<Fetch>,
    /// The source's last answer.
    pub source: Option<Result<(), String>>,
    /// Whether the redactor has learnt the referenced values since the task began.
    recalled: bool,
    references: Vec<Subscription>,
    pub lookups: Vec<Subscription>,
}

impl InputState {
    pub fn new(resource: &HelmRenderedRelease, status: &Status) -> Self {
        Self {
            due: Instant::now(),
            behind: status.observed_generation != resource.metadata.generation,
            forced: false,
            // Only a render tells what lookups now find, and what the CRDs should be.
            must_render: !status.asked.lookups.is_empty()
                || !status.crds.is_empty()
                || status.ledger.intent.is_some(),
            failed: false,
            changed_lookups: BTreeSet::new(),
            fetch: None,
            source: None,
            recalled: false,
            references: Vec::new(),
            lookups: Vec::new(),
        }
    }

    pub fn is_fetching(&self) -> bool {
        self.fetch.as_ref().is_some_and(Fetch::is_awaited)
    }

    pub fn restart(&mut self) {
        self.due = Instant::now();
        self.fetch.iter_mut().for_each(Fetch::doubt);
    }

    pub fn recheck_crds(&mut self) {
        (self.due, self.must_render) = (Instant::now(), true);
    }

    /// Nothing is left to look at for so long.
    pub fn settle(&mut self, until: Duration) {
        (self.due, self.behind, self.must_render) = (pacing::later(until), false, false);
        self.changed_lookups.clear();
    }
}

/// Why inputs that are those of the newest revision may be worth a render.
#[derive(Clone, Copy, Debug, Default)]
struct Doubts {
    follows: bool,
    answers_changed: bool,
    must_render: bool,
    plan_waits: bool,
}

impl Doubts {
    fn call_for_render(self) -> bool {
        self.follows && self.answers_changed || self.must_render || self.plan_waits
    }
}

/// Whether the objects are as the deployed revision left them.
fn is_untouched(custody: Custody, ledger: &Ledger) -> bool {
    match custody {
        Custody::Failed => ledger.attempt.as_ref().is_some_and(|attempt| attempt.harmless),
        custody => custody != Custody::Unproven,
    }
}

impl Worker {
    pub(super) async fn prepare(&mut self, custody: Custody) -> Result<()> {
        let prepared = match self.gather(custody).await {
            Ok(Some(candidate)) => self.consider(candidate, custody).await,
            gathered => gathered.map(drop),
        };
        self.inputs.failed = prepared.is_err();
        if matches!(self.inputs.source, Some(Err(_))) {
            self.inputs.due = self.inputs.due.min(pacing::later(OUTAGE_POLL));
        }
        if let Some(error) = prepared.as_ref().err().filter(|error| !error.is_transient()) {
            (self.inputs.behind, self.inputs.must_render) = (false, true);
            // Inputs that cannot be deployed are not those of the plan that waited.
            self.status.plan.take_if(|_| error.class().1 == Retry::AfterChange);
        }
        prepared
    }

    /// After a restart, a step that works from a record may come before any look at the inputs, and quote them.
    pub(super) async fn recall_secrets(&mut self) -> Result<()> {
        if !self.inputs.recalled && self.status.ledger.remembers() {
            match References::read(&self.release, &mut self.redactor).await {
                Err(error) if error.is_transient() => return Err(error),
                _ => self.redactor.pin(),
            }
        }
        self.inputs.recalled = true;
        Ok(())
    }

    /// The chart and values. `None` while the chart is being fetched, or if its source is down and can be done without.
    async fn gather(&mut self, custody: Custody) -> Result<Option<Candidate>> {
        self.check_claimant().await?;
        self.follow_references().await;
        // A failed read must not leave the redactor knowing less.
        let mut redactor = self.redactor.clone();
        redactor.forget();
        let references = References::read(&self.release, &mut redactor).await?;
        self.redactor = redactor;
        let salt = salt(&self.records.history);
        let spec = digest([&salt, &references.digest(&self.release.resource)]);
        let (ledger, plan_waits) = (&self.status.ledger, self.status.plan.is_some());
        let is_deployed =
            custody.basis().revision(ledger).is_some_and(|newest| newest.spec == spec);
        if self.setback.is_none() && !plan_waits && ledger.rejected.is_none() {
            self.inputs.behind = !is_deployed || self.inputs.forced;
        }
        let fetched = match self.fetch(&references) {
            None => return Ok(None),
            Some(Err(_)) if is_deployed && !plan_waits => {
                match self.cached_chart(&references).filter(|_| self.doubts().call_for_render()) {
                    Some(cached) => cached,
                    None => return self.ride_out(custody).await.map(|()| None),
                }
            }
            Some(fetched) => fetched?,
        };
        let inputs = Inputs::new(&self.release.resource, &references, fetched)?;
        Ok(Some(Candidate { inputs, salt, spec }))
    }

    async fn consider(&mut self, candidate: Candidate, custody: Custody) -> Result<()> {
        let interval = self.release.resource.interval();
        let course = Course::of(custody.basis(), &self.status.ledger, &candidate.digest());
        if course == Course::Rejected {
            return self.keep(custody, interval).await;
        }
        self.status.ledger.rejected = None;
        if let Course::Again(_) = course {
            self.relabel(&candidate);
            if !self.doubts().call_for_render() {
                return self.keep(custody, interval).await;
            }
        } else if !self.dependencies_are_ready().await? {
            return Ok(());
        }
        let is_repeat = matches!(course, Course::Again(_));
        let causes = self.inputs.changed_lookups.iter().map(|lookup| format!("{lookup} changed"));
        let causes = causes.collect();
        match self.planner().propose(&candidate, course, causes).await? {
            Proposal::Plan(_) if is_repeat && !self.dependencies_are_ready().await? => {
                return Ok(());
            }
            Proposal::Plan(plan) => return self.take_up(*plan, custody).await,
            Proposal::Unchanged { draft, is_identical } => {
                self.confirm(*draft, is_identical, &candidate, custody).await?;
            }
            Proposal::Rejected => {}
        }
        if self.is_waiting() || custody == Custody::Failed && self.resume_backoff() {
            return Ok(());
        }
        self.keep(custody, interval).await
    }

    /// A looked-up object that changed without effect is no reason to try a failed attempt early, with its hooks.
    fn resume_backoff(&mut self) -> bool {
        let changed = std::mem::take(&mut self.inputs.changed_lookups);
        match &mut self.setback {
            Some(setback) if !changed.is_empty() && setback.backoff_ends > Instant::now() => {
                setback.retry_at = setback.backoff_ends;
                true
            }
            _ => false,
        }
    }

    /// Another spec, or another commit, may name the very chart and values of the newest revision.
    fn relabel(&mut self, candidate: &Candidate) {
        let ledger = &mut self.status.ledger;
        if let Some(newest) = ledger.attempt.as_mut().or(ledger.deployed.as_mut()) {
            (newest.spec, newest.chart) =
                (candidate.spec.clone(), candidate.inputs.summary.clone());
        }
    }

    fn doubts(&self) -> Doubts {
        Doubts {
            follows: self.release.resource.follow_cluster(),
            answers_changed: !self.inputs.changed_lookups.is_empty()
                || !changed_answers(&self.status.asked, &self.release.catalog).is_empty(),
            must_render: self.inputs.must_render,
            plan_waits: self.status.plan.is_some(),
        }
    }

    /// Takes from a render that calls for no upgrade what it asked, and what the CRDs should be.
    async fn confirm(
        &mut self,
        draft: Draft,
        is_identical: bool,
        candidate: &Candidate,
        custody: Custody,
    ) -> Result<()> {
        if is_identical {
            self.status.asked = self.redact_asked(draft.asked);
        }
        if custody == Custody::Settled {
            self.tend_crds(&draft.manifest.crds, &candidate.inputs.summary).await?;
        }
        Ok(())
    }

    /// Makes the plan the next step, if it is permitted and need not wait for a person.
    async fn take_up(&mut self, plan: Plan, custody: Custody) -> Result<()> {
        self.release.check_permissions(&plan.draft, plan.revision.action, &plan.survey).await?;
        let untouched = is_untouched(custody, &self.status.ledger);
        self.plan = self.clear(plan).await?.map(|plan| Box::new(Cleared::new(plan, untouched)));
        Ok(())
    }

    /// There is nothing new to deploy. A failed attempt gets another try, as the same revision.
    async fn keep(&mut self, custody: Custody, until: Duration) -> Result<()> {
        self.status.plan = None;
        self.inputs.settle(until);
        if custody == Custody::Failed {
            return self.reopen().await;
        }
        self.status.chart =
            self.status.ledger.deployed.as_ref().map(|deployed| deployed.chart.clone());
        self.clear_setback();
        Ok(())
    }

    /// The source is down, but what it would give is deployed.
    async fn ride_out(&mut self, custody: Custody) -> Result<()> {
        let must_render = self.inputs.must_render || !self.inputs.changed_lookups.is_empty();
        let kept = self.keep(custody, self.release.resource.interval()).await;
        self.inputs.must_render = must_render;
        kept
    }

    pub(super) fn redact_asked(&self, mut asked: Asked) -> Asked {
        asked.lookups.iter_mut().for_each(|lookup| *lookup = self.redact(lookup));
        asked
    }

    async fn follow_references(&mut self) {
        let mut subscriptions = Vec::new();
        for target in References::targets(&self.release) {
            let sink = self.mailbox.sink(|mail, _| mail.stir());
            let (namespace, name) = (&target.id.namespace, &target.id.name);
            subscriptions.push(
                self.cx
                    .watches
                    .subscribe(&target.kind, View::Metadata, namespace, name, sink)
                    .await,
            );
        }
        self.inputs.references = subscriptions;
    }
}

#[cfg(test)]
mod tests {
    use hrr_crd::status::Revision;

    use super::*;

    #[test]
    fn unchanged_inputs_are_rendered_only_for_a_reason() {
        let none = Doubts::default();
        let cases = [
            (Doubts { follows: true, ..none }, false),
            (Doubts { answers_changed: true, ..none }, false),
            (Doubts { follows: true, answers_changed: true, ..none }, true),
            (Doubts { must_render: true, ..none }, true),
            (Doubts { plan_waits: true, ..none }, true),
        ];
        for (doubts, expected) in cases {
            assert_eq!(doubts.call_for_render(), expected, "{doubts:?}");
        }
    }

    #[test]
    fn objects_are_in_doubt_after_a_harmful_attempt_or_a_stranger() {
        let cases = [
            (Custody::Settled, false, true),
            (Custody::Failed, true, true),
            (Custody::Failed, false, false),
            (Custody::Unproven, true, false),
        ];
        for (custody, harmless, expected) in cases {
            let attempt = Some(Revision { harmless, ..Revision::default() });
            let ledger = Ledger { attempt, ..Ledger::default() };
            assert_eq!(is_untouched(custody, &ledger), expected, "{custody:?}");
        }
    }
}
