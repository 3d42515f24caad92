//! Finds out whether anything is to be deployed, and if so makes the plan. Nothing of the release is written here,
//! except to retry a failed attempt or to repair a CRD.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::{Action, Asked, Revision, Status};
use tokio::time::Instant;

use super::approval;
use super::custody::Custody;
use super::deploy::Plan;
use super::fetch::Fetch;
use super::pacing;
use super::worker::Worker;
use crate::cluster::{Subscription, View};
use crate::error::{Error, Result, Retry};
use crate::plan::{
    Draft, Follow, Inputs, Job, Memo, References, changed_answers, digest, new_salt,
};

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
    outages: u32,
    references: Vec<Subscription>,
    lookups: Vec<Subscription>,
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
            outages: 0,
            references: Vec::new(),
            lookups: Vec::new(),
        }
    }

    pub fn is_fetching(&self) -> bool {
        self.fetch.as_ref().is_some_and(|fetch| !fetch.is_done())
    }

    pub fn restart(&mut self) {
        (self.due, self.fetch) = (Instant::now(), None);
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

/// A chart and values that are to be deployed, or checked against what is.
#[derive(Clone)]
pub struct Candidate {
    pub inputs: Inputs,
    pub salt: String,
    /// The salted digest of the spec that they come from.
    pub spec: String,
    pub memo: Memo,
}

impl Candidate {
    /// A revision of these inputs, as yet without its record's digest.
    pub fn revision(&self, number: u32, action: Action, rendered_as: (u32, bool)) -> Revision {
        Revision {
            number,
            action,
            chart: self.inputs.summary.clone(),
            spec: self.spec.clone(),
            inputs: digest([&self.salt, &self.inputs.digest]),
            rendered_revision: rendered_as.0,
            rendered_upgrade: rendered_as.1,
            ..Revision::default()
        }
    }
}

impl Worker {
    pub(super) async fn prepare(&mut self, custody: Custody) -> Result<()> {
        let prepared = self.look_at_inputs(custody).await;
        self.inputs.failed = prepared.is_err();
        if prepared.as_ref().is_err_and(|error| !error.is_transient()) {
            self.inputs.behind = false;
            self.inputs.must_render = true;
        }
        prepared
    }

    async fn look_at_inputs(&mut self, custody: Custody) -> Result<()> {
        let release = self.release.clone();
        let interval = release.resource.interval();
        self.follow_references().await;
        let references = References::read(&release, &mut self.redactor).await?;
        let salt = self
            .records
            .history
            .newest()
            .and_then(|newest| newest.salt.clone())
            .unwrap_or_else(new_salt);
        let spec = digest([&salt, &references.digest(&release.resource)]);
        let baseline = self.baseline(custody).cloned();
        let spec_is_deployed = baseline.as_ref().is_some_and(|baseline| baseline.spec == spec);
        if self.setback.is_none()
            && self.status.plan.is_none()
            && self.status.ledger.rejected.is_none()
        {
            self.inputs.behind = !spec_is_deployed || self.inputs.forced;
        }
        let fetched = match self.fetch(&references) {
            None => return Ok(()),
            Some(Err(error)) if spec_is_deployed && self.status.plan.is_none() => {
                return self.ride_out(custody, &error).await;
            }
            Some(fetched) => fetched?,
        };
        self.inputs.outages = 0;
        let inputs = Inputs::new(&release.resource, &references, fetched)?;
        let inputs_digest = digest([&salt, &inputs.digest]);
        if self
            .status
            .ledger
            .rejected
            .as_ref()
            .is_some_and(|rejected| rejected.inputs == inputs_digest)
        {
            return self.keep(custody, interval).await;
        }
        self.status.ledger.rejected = None;

        let baseline = baseline.filter(|baseline| baseline.inputs == inputs_digest);
        let mut causes = changed_answers(&self.status.asked, &release.catalog);
        causes.extend(self.inputs.changed_lookups.iter().map(|lookup| format!("{lookup} changed")));
        if let Some(revision) = self.baseline(custody).filter(|_| baseline.is_some()) {
            (revision.spec, revision.chart) = (spec.clone(), inputs.summary.clone());
            let follows = release.resource.follow_cluster() && !causes.is_empty();
            if !follows && !self.inputs.must_render && self.status.plan.is_none() {
                return self.keep(custody, interval).await;
            }
        } else if !self.dependencies_are_ready().await? {
            return Ok(());
        }
        let memo = Memo::load(&release, &self.status, &inputs.digest).await?;
        let memo_is_lost =
            memo.is_none() && baseline.as_ref().is_some_and(|baseline| baseline.memo.is_some());
        let memo = memo.unwrap_or_else(|| Memo::new(&inputs.digest));
        let candidate = Candidate { inputs, salt, spec, memo };
        let mut plan = match baseline {
            Some(baseline) => match self.follow_cluster(candidate, &baseline, custody).await? {
                Some(mut plan) => {
                    (plan.cause, plan.memo_is_lost) = (Some(causes), memo_is_lost);
                    plan
                }
                None if self.is_waiting() => return Ok(()),
                None => return self.keep(custody, interval).await,
            },
            None if custody == Custody::Unproven => self.adopt(candidate).await?,
            None => {
                let (number, action) = (self.records.history.next_number(), self.next_action());
                let revision =
                    candidate.revision(number, action, (number, action != Action::Install));
                let draft = self.render(&candidate, &revision).await?;
                self.survey(candidate, revision, draft, None).await?
            }
        };
        plan.untouched = match custody {
            Custody::Failed => {
                self.status.ledger.attempt.as_ref().is_some_and(|attempt| attempt.harmless)
            }
            custody => custody != Custody::Unproven,
        };
        self.check_namespace(&plan).await?;
        release.check_permissions(&plan.draft, plan.revision.action, &plan.survey).await?;
        match approval::demand(&release.resource, &plan.risks()) {
            Some(why) if !plan.is_approved(&release.resource) => {
                self.await_approval(plan, why).await
            }
            demand => {
                // A person has looked, so the cluster may cause a few more upgrades.
                plan.revision.followed = if demand.is_some() { 0 } else { plan.revision.followed };
                self.plan = Some(Box::new(plan));
                Ok(())
            }
        }
    }

    /// The revision that unchanged inputs would be those of.
    fn baseline(&mut self, custody: Custody) -> Option<&mut Revision> {
        match custody {
            Custody::Settled => self.status.ledger.deployed.as_mut(),
            Custody::Failed => self.status.ledger.attempt.as_mut(),
            _ => None,
        }
    }

    /// A release that was never deployed is still to be installed, with its install hooks.
    pub(super) fn next_action(&self) -> Action {
        let was_deployed = self.records.history.in_force().iter().any(|entry| {
            matches!(
                entry.status,
                hrr_release::Status::Deployed
                    | hrr_release::Status::Superseded
                    | hrr_release::Status::Uninstalling
            )
        });
        if was_deployed || self.status.ledger.deployed.is_some() {
            Action::Upgrade
        } else {
            Action::Install
        }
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
    async fn ride_out(&mut self, custody: Custody, error: &Error) -> Result<()> {
        let interval = self.release.resource.interval();
        let mut delay =
            pacing::retry_delay(Retry::Often, self.inputs.outages, interval).min(interval);
        if let Error::Source(source) = error {
            delay = delay.max(source.retry_after().unwrap_or_default());
        }
        self.inputs.outages = self.inputs.outages.saturating_add(1);
        let must_render = self.inputs.must_render || !self.inputs.changed_lookups.is_empty();
        let kept = self.keep(custody, delay).await;
        self.inputs.must_render = must_render;
        kept
    }

    /// Renders unchanged inputs just as before, so that the output can differ only by the cluster's answers. Returns
    /// a plan if it does.
    async fn follow_cluster(
        &mut self,
        candidate: Candidate,
        baseline: &Revision,
        custody: Custody,
    ) -> Result<Option<Plan>> {
        let rendered_as = (baseline.rendered_revision, baseline.rendered_upgrade);
        let mut revision =
            candidate.revision(self.records.history.next_number(), self.next_action(), rendered_as);
        let mut draft = self.render(&candidate, &revision).await?;
        draft.record.version = baseline.number;
        let is_same = digest([&candidate.salt, &draft.record.digest()]) == baseline.digest;
        let may_differ =
            self.release.resource.follow_cluster() && self.status.asked != Asked::default();
        if is_same || !may_differ {
            if is_same {
                self.status.asked = self.redact_asked(draft.asked);
            }
            if custody == Custody::Settled {
                self.tend_crds(&draft.manifest.crds, &revision.chart).await?;
            }
            return Ok(None);
        }
        if !self.dependencies_are_ready().await? {
            return Ok(None);
        }
        revision.followed = approval::followed(baseline, jiff::Timestamp::now());
        self.survey(candidate, revision, draft, None).await.map(Some)
    }

    pub(super) async fn render(
        &mut self,
        candidate: &Candidate,
        revision: &Revision,
    ) -> Result<Draft> {
        let mailbox = self.mailbox.clone();
        let follow = self.release.resource.follow_cluster().then(|| Follow {
            watches: self.cx.watches.clone(),
            sink: Arc::new(move |question| {
                let question = question.to_owned();
                mailbox.sink(move |mail, _| {
                    mail.lookups.insert(question.clone());
                    mail.stir();
                })
            }),
        });
        let job = Job {
            inputs: candidate.inputs.clone(),
            revision: revision.rendered_revision,
            is_upgrade: revision.rendered_upgrade,
            memo: candidate.memo.clone(),
            asked: self.status.asked.clone(),
            follow,
        };
        let turn = self.lane.renders.turn().await;
        let started = Instant::now();
        let (draft, traces) = self.cx.renderer.render(&self.release, job, turn).await;
        self.cx.metrics.rendered(started.elapsed());
        traces.redact_with(&mut self.redactor);
        self.inputs.lookups = traces.subscriptions;
        draft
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
