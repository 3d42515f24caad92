//! Has the planner do for a resource what the operator would, and tries each step of the plan.

use std::time::Duration;

use hrr_crd::OnExternalChange;
use hrr_crd::status::{Ledger, Status};
use hrr_objects::redact::Redactor;
use jiff::Timestamp;
use serde_json::Value;

use super::report::Report;
use crate::error::{Error, Result};
use crate::plan::{
    Basis, Bodies, Candidate, Course, CrdChange, Draft, History, Inputs, Job, Planner, Press,
    Proposal, References, Release, Renderer, Step, Traces, crd_steps, in_parallel, salt,
};
use crate::reconcile::custody::{self, Custody, Evidence};

/// Where a resource comes from.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// From the cluster.
    Stored,
    /// From the caller's files, which hold these objects in all.
    Written(&'a [Value]),
}

impl Press for &Renderer {
    async fn render(&mut self, release: &Release, job: Job) -> (Result<Draft>, Traces) {
        Renderer::render(self, release, job, ()).await
    }
}

pub async fn forecast(
    release: Release,
    renderer: &Renderer,
    subject: Subject<'_>,
    redactor: &mut Redactor,
) -> Result<Report> {
    let mut report = Report::new(&release.resource);
    let mut status = release.resource.status.clone().unwrap_or_default();
    let history = release.history(None).await?;
    let basis = take_stock(&release, &history, &mut status, &mut report).await?;

    let beside = if let Subject::Written(documents) = subject { documents } else { &[] };
    let references = References::read_with(&release, beside, redactor).await?;
    let fetched = renderer.sources.fetch(&references.request(&release, Duration::ZERO)?).await?;
    let inputs = Inputs::new(&release.resource, &references, fetched)?;
    let candidate = Candidate { inputs, salt: salt(&history), spec: String::new() };
    report.chart = candidate.inputs.summary.clone();

    let course = Course::of(basis, &status.ledger, &candidate.digest());
    let mut planner = Planner {
        release: &release,
        status: &status,
        history: &history,
        observer: &release.client,
        redactor,
        press: renderer,
    };
    let attempt = status.ledger.attempt.clone().filter(|_| basis == Basis::Attempt);
    let proposal = match (planner.propose(&candidate, course, Vec::new()).await?, attempt) {
        (Proposal::Unchanged { draft, .. }, Some(attempt)) => {
            report.note("These are the inputs of a revision that has not succeeded, and that the operator goes on trying");
            Proposal::Plan(Box::new(planner.survey(&candidate, attempt, *draft, None).await?))
        }
        (proposal, _) => proposal,
    };
    let before = release.earlier_bodies(&history, redactor).await?;
    let mut sheet = Sheet { release: &release, before: &before, redactor, report };
    let mut digest = None;
    match proposal {
        Proposal::Rejected => sheet.report.note("This chart and these values were rolled back, and are not tried again until a reconcile is asked for"),
        Proposal::Unchanged { draft, .. } => {
            let crds = release.survey_crds(&draft.manifest.crds, &sheet.report.chart, &status.crds, false).await?;
            sheet.enter(crd_steps(&crds).collect(), &crds).await?;
        }
        Proposal::Plan(plan) => {
            digest = Some(plan.digest(&release));
            sheet.enter(plan.steps(&release, &before).await?, &plan.survey.crds).await?;
            sheet.report.describe(&plan, &release, sheet.redactor);
        }
    }
    let mut report = sheet.report;
    if let Some(waiting) = release.resource.status.as_ref().and_then(|status| status.plan.as_ref())
    {
        let is_it = digest.as_ref() == Some(&waiting.digest);
        report.is_waiting_plan = (is_it || matches!(subject, Subject::Stored)).then_some(is_it);
        report.digest = digest.filter(|_| is_it);
    }
    Ok(report)
}

/// Judges the records as the operator would once nothing holds it back, and leaves status as it would then be.
async fn take_stock(
    release: &Release,
    history: &History,
    status: &mut Status,
    report: &mut Report,
) -> Result<Basis> {
    let (resource, ledger) = (&release.resource, &mut status.ledger);
    if let Some(hold) = ledger.hold.take() {
        if hold.generation == resource.metadata.generation
            && resource.on_external_change() == OnExternalChange::Hold
        {
            report.note(
                "It is held after a change made with Helm; this is what ending the hold would do",
            );
        }
        (ledger.rejected, ledger.reclaiming) = (None, ledger.remembers());
    }
    if resource.suspend() {
        report.note("It is suspended; this is what resuming it would do");
    }
    let newest = match history.newest() {
        Some(newest) => release.read_record(newest.number).await?,
        None => None,
    };
    let digest = newest.map(|stored| stored.entry.salted(&stored.record.digest()));
    let custody = custody::judge(&Evidence {
        history,
        ledger,
        digest: digest.as_deref(),
        uninstall_seen: false,
        survived: false,
        timeout: resource.timeout(),
        now: Timestamp::now(),
    });
    match custody {
        Custody::Busy(_) | Custody::Uninstalling(_) => {
            return Err(Error::Conflict(
                "Helm is at work on the release; try again when it has finished".into(),
            ));
        }
        Custody::Uninstalled | Custody::Vanished => {
            *status = Status {
                ledger: Ledger { uid: ledger.uid.clone(), ..<_>::default() },
                ..<_>::default()
            };
        }
        Custody::Unproven | Custody::Overridden => {
            if let Some(claimant) = history.claimant_besides(&ledger.uid) {
                release.check_rival(claimant.find(&release.client).await?.as_deref())?;
            }
        }
        Custody::Absent | Custody::Settled | Custody::Underway | Custody::Failed => {}
    }
    Ok(custody.basis())
}

/// A report that is being filled in.
struct Sheet<'a> {
    release: &'a Release,
    before: &'a Bodies,
    redactor: &'a mut Redactor,
    report: Report,
}

impl Sheet<'_> {
    async fn enter(&mut self, steps: Vec<Step<'_>>, crds: &[CrdChange]) -> Result<()> {
        let trials = steps.iter().map(|step| self.release.preview(step, crds, self.before));
        let previews = in_parallel(trials.collect()).await?;
        let objects =
            previews.iter().flat_map(|preview| preview.before.iter().chain(&preview.after));
        objects.for_each(|object| self.redactor.add_object(object));
        for (step, preview) in steps.iter().zip(previews) {
            self.report.add(step, preview, self.release, self.redactor);
        }
        for left in crds.iter().map(CrdChange::entry).filter(|crd| !crd.message.is_empty()) {
            self.report.note(format!("CRD {} is {}", left.name, left.message));
        }
        Ok(())
    }
}
