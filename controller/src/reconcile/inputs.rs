//! The owner of what a task knows of its chart, its values and the cluster's answers: when to look at them again, the
//! watches on them, and what the last look found.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use hrr_crd::status::{Chart, Status};
use hrr_desired::{Draft, Job, changed_answers};
use hrr_objects::redact::Redactor;
use hrr_source::Fetched;
use hrr_state::backoff::Burst;
use hrr_state::next::Finding;
use hrr_state::rendering::RerenderReasons;
use hrr_state::{Reporter, after};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Context;
use super::fetch::{Fetcher, Urgency};
use super::runtime::Tenant;
use crate::cluster::{Inbox, Subscription, View};
use crate::error::{Error, Result};
use crate::helm::Release;
use crate::operator::Metrics;
use crate::plan::{InputChanges, Plan, References, Render, Renderer};

/// How often a source that is down is asked again. The sources keep their own pauses, and any `Retry-After`.
const OUTAGE_POLL: Duration = Duration::from_secs(15);
/// A fetch that ends within this time is not worth a status of its own.
const BRIEF_FETCH: Duration = Duration::from_millis(1500);

/// A [`Finding`], with what the step that follows from it needs.
pub enum Found {
    Unchanged,
    /// The deployed chart's CRDs.
    Crds(Vec<Value>, Chart),
    Plan(Box<ApprovedPlan>),
}

/// A plan that is permitted, and approved if it had to be.
pub struct ApprovedPlan {
    pub plan: Plan,
    pub prerequisites: Prerequisites,
}

/// How far a plan's CRDs, namespace and memo have got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prerequisites {
    Unapplied,
    /// The CRDs were applied at this time, and are not yet served.
    Awaited(Timestamp),
    /// All are there. If that took a wait, the plan's live objects are out of date.
    Ready {
        waited: bool,
    },
}

pub struct InputTracker {
    renderer: Renderer,
    tenant: Arc<Tenant>,
    metrics: Arc<Metrics>,
    fetcher: Fetcher,
    inbox: Inbox<InputChanges>,
    reference_watches: Vec<Subscription>,
    lookup_watches: Vec<Subscription>,
    /// When to look again. `None` means at once.
    due: Option<Timestamp>,
    /// Whether the spec may differ from what was last looked at.
    behind: bool,
    /// Whether the source is to be asked whatever is cached.
    requested: bool,
    /// Whether to render even if the chart and values are unchanged.
    must_render: bool,
    /// Whether the last look ended in an error.
    failed: bool,
    source_is_down: bool,
    /// Whether the redactor has learnt the referenced values since the task began.
    has_recalled: bool,
    changed_lookups: BTreeSet<String>,
    quiet_until: Option<Timestamp>,
    found: Option<Found>,
}

impl InputTracker {
    /// A tracker for a task that starts from this status, whose spec may be `behind` it.
    pub fn new(
        cx: &Context,
        tenant: Arc<Tenant>,
        waker: &Arc<Notify>,
        status: &Status,
        behind: bool,
    ) -> Self {
        Self {
            renderer: cx.renderer.clone(),
            tenant,
            metrics: cx.metrics.clone(),
            fetcher: Fetcher::new(cx.renderer.sources.clone(), waker.clone()),
            inbox: Inbox::new(&cx.watches, waker),
            reference_watches: Vec::new(),
            lookup_watches: Vec::new(),
            due: None,
            behind,
            requested: false,
            // Only a render tells what lookups now find, and what the CRDs should be.
            must_render: !status.asked.lookups.is_empty()
                || !status.crds.is_empty()
                || status.ledger.intent().is_some(),
            failed: false,
            source_is_down: false,
            has_recalled: false,
            changed_lookups: BTreeSet::new(),
            quiet_until: None,
            found: None,
        }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due.is_none_or(|due| due <= now) && !self.is_fetching()
    }

    pub fn is_fetching(&self) -> bool {
        self.fetcher.is_awaited()
    }

    /// Whether the spec may differ from what was last looked at.
    pub fn is_behind(&self) -> bool {
        self.behind
    }

    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// Until when a status about the last fetch would be premature.
    pub fn quiet_until(&self) -> Option<Timestamp> {
        self.quiet_until
    }

    /// The times at which the task must wake for its inputs.
    pub fn alarms(&self) -> impl Iterator<Item = Timestamp> {
        self.due.into_iter().chain(self.inbox.open().burst.map(Burst::end))
    }

    /// The lookups whose answers have changed since the last render.
    pub fn changed_lookups(&self) -> &BTreeSet<String> {
        &self.changed_lookups
    }

    pub fn rerender_reasons(&self, release: &Release, status: &Status) -> RerenderReasons {
        RerenderReasons {
            follows: release.resource.follow_cluster(),
            answers_changed: !self.changed_lookups.is_empty()
                || !changed_answers(&status.asked, &release.catalog).is_empty(),
            must_render: self.must_render,
            plan_waits: status.plan.is_some(),
        }
    }

    pub fn finding(&self) -> Option<Finding> {
        Some(match self.found.as_ref()? {
            Found::Unchanged => Finding::Unchanged,
            Found::Crds(..) => Finding::Crds,
            Found::Plan(plan) if matches!(plan.prerequisites, Prerequisites::Ready { .. }) => {
                Finding::ReadyPlan
            }
            Found::Plan(_) => Finding::Plan,
        })
    }

    /// Leaves what a look has found for the next step.
    pub fn set_found(&mut self, found: Found) {
        self.found = Some(found);
    }

    pub fn take_found(&mut self) -> Option<Found> {
        self.found.take()
    }

    /// Looks again at once, and drops what the last look found.
    pub fn invalidate(&mut self) {
        self.found = None;
        self.due = None;
        self.fetcher.mark_stale();
    }

    /// Notes a new spec, or a request to reconcile. Either is rendered even if its inputs turn out to be unchanged.
    pub fn start_over(&mut self, is_requested: bool) {
        self.behind = true;
        self.must_render = true;
        self.requested |= is_requested;
    }

    pub fn set_behind(&mut self, behind: bool) {
        self.behind = behind || self.requested;
    }

    /// Asks for a render, which alone can tell what a changed CRD should be. A plan applies its CRDs anyway.
    pub fn recheck_crds(&mut self) {
        if !matches!(self.found, Some(Found::Plan(_))) {
            self.due = None;
            self.must_render = true;
        }
    }

    /// Notes a change in the cluster that is worth a look once things are quiet.
    pub fn note_change(&self) {
        self.inbox.post(InputChanges::note);
    }

    /// Takes in a burst of changes that has ended. Returns whether there was one.
    pub fn take_changes(&mut self, now: Timestamp) -> bool {
        let mut changes = self.inbox.open();
        let has_ended = changes.burst.take_if(|burst| burst.end() <= now).is_some();
        if has_ended {
            self.changed_lookups.append(&mut changes.lookups);
        }
        has_ended
    }

    /// Forgets the lookups that changed, after a render has shown that they have no effect. Returns whether any had.
    pub fn dismiss_changed_lookups(&mut self) -> bool {
        !std::mem::take(&mut self.changed_lookups).is_empty()
    }

    /// Notes that nothing is left to look at until `interval` has passed.
    pub fn settle(&mut self, interval: Duration) {
        self.postpone(interval);
        self.must_render = false;
        self.changed_lookups.clear();
    }

    /// Puts off a look that cannot be finished while the source is down. A render that is owed stays owed.
    pub fn postpone(&mut self, interval: Duration) {
        let pause = if self.source_is_down { interval.min(OUTAGE_POLL) } else { interval };
        self.due = Some(after(Timestamp::now(), pause));
        self.behind = false;
        self.must_render |= self.dismiss_changed_lookups();
    }

    /// Notes that a plan has been used up. If its record was not written, only another render can make it again.
    pub fn plan_used(&mut self, interval: Duration, was_written: bool) {
        self.settle(interval);
        self.must_render = !was_written;
        self.quiet_until = None;
    }

    /// Notes how a look ended. After a lasting error the spec counts as looked at, and the next look renders it.
    pub fn looked(&mut self, error: Option<&Error>) {
        self.failed = error.is_some();
        if error.is_some_and(|error| !error.is_transient()) {
            self.behind = false;
            self.must_render = true;
        }
    }

    /// Watches and reads the objects that the resource names. Secret values that they no longer hold are forgotten.
    pub async fn read_references(
        &mut self,
        release: &Release,
        redactor: &mut Redactor,
    ) -> Result<References> {
        let mut watches = Vec::new();
        for target in References::targets(&release.resource) {
            watches.push(
                self.inbox.subscribe(&target, View::Metadata, |changes, _| changes.note()).await,
            );
        }
        self.reference_watches = watches;
        // A read that fails must not leave the redactor knowing less.
        let mut fresh = redactor.clone();
        fresh.forget();
        let references = References::read(release, &[], &mut fresh).await?;
        *redactor = fresh;
        Ok(references)
    }

    /// Tells the redactor of the referenced values, once. After a restart, a step that works from a record may come
    /// before any look at the inputs, and its errors may quote them.
    pub async fn recall_secrets(
        &mut self,
        release: &Release,
        reporter: &mut Reporter,
    ) -> Result<()> {
        if !self.has_recalled && reporter.ledger().remembers() {
            match References::read(release, &[], reporter.redactor()).await {
                Err(error) if error.is_transient() => return Err(error),
                _ => reporter.redactor().pin(),
            }
        }
        self.has_recalled = true;
        Ok(())
    }

    /// The chart, once it has been fetched. The task is woken then, and the source's answer is reported.
    pub fn fetch(
        &mut self,
        release: &Release,
        references: &References,
        reporter: &mut Reporter,
    ) -> Poll<Result<Fetched>> {
        let urgency = match (self.requested, self.behind) {
            (true, _) => Urgency::Requested,
            (false, true) => Urgency::NewSpec,
            (false, false) => Urgency::Routine,
        };
        let request = reporter.status().last_handled_reconcile_at.as_deref();
        let was_running = self.fetcher.is_running();
        let polled = self.fetcher.poll(&release.resource, references, request, urgency);
        match &polled {
            Poll::Ready(fetched) => {
                self.requested = false;
                self.source_is_down = fetched.is_err();
                reporter.set_source(fetched.as_ref().err().map(ToString::to_string));
            }
            Poll::Pending if was_running => {}
            Poll::Pending => self.quiet_until = Some(after(Timestamp::now(), BRIEF_FETCH)),
        }
        polled
    }

    /// The deployed chart, if it is still in the cache. It lets CRDs be repaired while the source is down.
    pub fn cached_chart(
        &self,
        release: &Release,
        references: &References,
        status: &Status,
    ) -> Option<Fetched> {
        let deployed = status.ledger.deployed()?;
        self.fetcher
            .cached(&release.resource, references)
            .filter(|it| it.digest == deployed.chart.digest)
    }
}

impl Render for InputTracker {
    async fn render(
        &mut self,
        release: &Release,
        job: Job,
        redactor: &mut Redactor,
    ) -> Result<Draft> {
        let inbox = release.resource.follow_cluster().then(|| self.inbox.clone());
        let permit = self.tenant.renders.acquire().await;
        let started = Instant::now();
        let (draft, watches) = self.renderer.render(release, job, redactor, inbox, permit).await;
        self.metrics.rendered(started.elapsed());
        self.lookup_watches = watches;
        draft
    }
}
