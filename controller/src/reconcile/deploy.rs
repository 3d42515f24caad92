//! From a plan to a pending record: approval, CRDs, and the intent that lets a restart trust the record.

use std::collections::HashSet;
use std::time::Duration;

use hrr_crd::status::{self, Action, Revision};
use hrr_crd::{HelmRenderedRelease, annotations};
use hrr_objects::crd::{self, Verdict};
use hrr_objects::fields::MANAGER;
use hrr_release::{Record, Status};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use tokio::time::Instant;

use super::approval::Risks;
use super::pacing;
use super::prepare::Candidate;
use super::publish::whole_seconds;
use super::worker::Worker;
use crate::cluster::{Mode, kinds, meta};
use crate::error::{Doing, Error, Result};
use crate::plan::{Draft, Effect, Stage, Stored, Survey, digest, in_parallel};

const MAX_SUMMARY_LINES: usize = 50;
/// Nothing tells when every API server validates against an upgraded CRD, and until then new fields are refused.
const SCHEMA_PROPAGATION: Duration = Duration::from_secs(1);
/// A CRD's status changes before discovery does.
const CRD_POLL: Duration = Duration::from_millis(250);

/// A checked revision, ready to be written.
pub struct Plan {
    pub revision: Revision,
    pub draft: Draft,
    pub survey: Survey,
    salt: String,
    /// The objects of records that status does not vouch for.
    recorded: Vec<status::Object>,
    /// The answers that changed, if the cluster caused this plan.
    pub cause: Option<Vec<String>>,
    pub memo_is_lost: bool,
    pub only_rewrites: bool,
    /// Whether the objects are as the deployed revision left them.
    pub untouched: bool,
    /// When the CRDs were applied.
    crds_applied: Option<Timestamp>,
}

impl Plan {
    pub fn risks(&self) -> Risks<'_> {
        Risks {
            only_rewrites: self.only_rewrites,
            data_loss: &self.survey.data_loss,
            removal: self.survey.removals.first().map(|object| &object.target.id),
            followed: self.revision.followed,
            memo_is_lost: self.memo_is_lost,
        }
    }

    /// Names exactly this plan. The memo's salt keeps it from giving away what is in it.
    fn digest(&self) -> String {
        let fixed = [
            self.draft.memo.salt.clone(),
            json!(self.revision.chart).to_string(),
            self.draft.record.digest(),
        ];
        let crds = self.draft.manifest.crds.iter().map(ToString::to_string);
        let removals = self.survey.removals.iter().map(|object| object.target.to_string());
        digest(fixed.into_iter().chain(crds).chain(removals))
    }

    pub fn is_approved(&self, resource: &HelmRenderedRelease) -> bool {
        resource
            .annotation(annotations::APPROVED_PLAN)
            .is_some_and(|approved| approved.trim() == self.digest())
    }
}

impl Worker {
    /// Holds a draft against the cluster.
    pub(super) async fn survey(
        &mut self,
        candidate: Candidate,
        revision: Revision,
        mut draft: Draft,
        recorded: Option<Vec<status::Object>>,
    ) -> Result<Plan> {
        draft.record.version = revision.number;
        let survey = self
            .release
            .survey(&draft, revision.action, &revision.chart, &self.status, recorded.as_deref())
            .await?;
        Ok(Plan {
            revision,
            draft,
            survey,
            salt: candidate.salt,
            recorded: recorded.unwrap_or_default(),
            cause: None,
            memo_is_lost: false,
            only_rewrites: false,
            untouched: false,
            crds_applied: None,
        })
    }

    pub(super) async fn check_namespace(&self, plan: &Plan) -> Result<()> {
        let resource = &self.release.resource;
        let is_known =
            resource.target_namespace() == self.release.home() || plan.revision.number > 1;
        if is_known || resource.create_namespace() {
            return Ok(());
        }
        match self.release.read(&kinds::NAMESPACE.target("", resource.target_namespace())).await {
            Ok(None) => Err(Error::MissingNamespace(resource.target_namespace().into())),
            Err(error) if !error.is_forbidden() => Err(error),
            _ => Ok(()),
        }
    }

    /// Shows the plan in status, and keeps what it takes to make exactly this plan again.
    pub(super) async fn await_approval(&mut self, plan: Plan, why: String) -> Result<()> {
        let before = self.deployed_bodies().await?;
        let mut summary = vec![why];
        summary.extend(plan.cause.iter().flatten().map(|cause| format!("because {cause}")));
        summary
            .extend(plan.survey.removals.iter().map(|object| format!("remove {}", object.target)));
        for change in
            plan.survey.crds.iter().filter(|change| matches!(change.verdict, Verdict::Apply(_)))
        {
            summary.push(format!(
                "{} {}",
                if change.live.is_some() { "change" } else { "add" },
                change.target
            ));
        }
        for (object, live) in plan.draft.manifest.objects.iter().zip(&plan.survey.live) {
            match self.release.effect(object, before.get(&object.target.id), live.as_ref()).await? {
                Effect::Add => summary.push(format!("add {}", object.target)),
                Effect::Change => summary.push(format!("change {}", object.target)),
                Effect::None => {}
            }
        }
        let hooks = plan.draft.hook_objects(plan.revision.action);
        summary
            .extend(hooks.map(|(event, _, object)| format!("run {event} hook {}", object.target)));
        if summary.len() > MAX_SUMMARY_LINES {
            let more = summary.drain(MAX_SUMMARY_LINES..).count();
            summary.push(format!("and {more} more"));
        }
        let summary = summary.iter().map(|line| self.redact(line)).collect();
        let memo = Some(plan.draft.memo.save(&self.release, &self.status).await?);
        let digest = plan.digest();
        let shown = self.status.plan.take().filter(|shown| shown.digest == digest);
        let waiting = status::Plan {
            digest,
            summary,
            memo,
            rendered_revision: plan.revision.rendered_revision,
            rendered_upgrade: plan.revision.rendered_upgrade,
        };
        self.status.plan = Some(shown.unwrap_or(waiting));
        self.status.asked = self.redact_asked(plan.draft.asked);
        self.inputs.settle(self.release.resource.interval());
        self.clear_setback();
        Ok(())
    }

    pub(super) async fn deploy(&mut self) -> Result<()> {
        let Some(mut plan) = self.plan.take() else { return Ok(()) };
        let just_surveyed = plan.crds_applied.is_none();
        if just_surveyed {
            self.begin().await?;
            self.follow_crds(&plan.survey.crds).await;
            in_parallel(
                plan.survey
                    .crds
                    .iter()
                    .map(|change| self.release.apply_crd(change, Mode::Real))
                    .collect(),
            )
            .await?;
            plan.crds_applied = Some(Timestamp::now());
        }
        self.await_crds(&plan).await?;
        if self.is_waiting() {
            self.plan = Some(plan);
            return Ok(());
        }
        self.create_prerequisites(&plan).await?;

        let Plan { mut revision, draft, survey, salt, recorded, cause, untouched, .. } = *plan;
        if !draft.memo.is_empty() {
            revision.memo = Some(draft.memo.save(&self.release, &self.status).await?);
        }
        if let Some(causes) = cause {
            let causes = if causes.is_empty() {
                "an answer of the cluster changed".into()
            } else {
                causes.join(", ")
            };
            self.announce("ClusterChanged", &format!("Upgrading because {causes}"));
        }
        self.status.asked = self.redact_asked(draft.asked);
        self.status.warnings.clear();
        self.note_mended(&draft.manifest.warnings);
        self.inputs.settle(self.release.resource.interval());
        self.inputs.must_render = true;
        let objects = draft.manifest.entries().into_iter().chain(recorded).collect();
        let stored = self.open_revision(revision, draft.record, &salt, objects).await?;
        self.inputs.must_render = false;
        self.untouched = untouched;
        self.attempt(stored, Some(draft.manifest), just_surveyed.then_some(survey.live)).await
    }

    /// What comes before any write for a revision.
    pub(super) async fn begin(&mut self) -> Result<()> {
        if !self.vouch().await? {
            return Err(Error::Outdated);
        }
        self.set_finalizer(true).await
    }

    /// Waits until the kinds of the CRDs that were applied are served.
    async fn await_crds(&mut self, plan: &Plan) -> Result<()> {
        let applied = plan.crds_applied.unwrap_or_default();
        let objects =
            || plan.draft.manifest.objects.iter().chain(plan.draft.hooks.iter().flatten());
        for change in &plan.survey.crds {
            let Verdict::Apply(body) = &change.verdict else { continue };
            let catalog = &self.release.catalog;
            let kinds = crd::kinds(body);
            let is_listed = kinds.iter().all(|kind| {
                catalog.kind(&format!("{}/{}", kind.group, kind.version), &kind.kind).is_some()
            });
            let is_used =
                objects().any(|object| kinds.iter().any(|kind| kind.kind == object.target.id.kind));
            let is_fresh = change.live.is_some()
                && is_used
                && pacing::deadline(applied, SCHEMA_PROPAGATION) > Instant::now();
            if is_listed && !is_fresh {
                continue;
            }
            let name = &change.target.id.name;
            // A large CRD is slow to read, and nearly every one is served at once.
            if pacing::deadline(applied, SCHEMA_PROPAGATION) <= Instant::now() {
                let live = self.release.read(&change.target).await?.ok_or(Error::Outdated)?;
                crd::is_served(&live).map_err(|why| Error::Crd { name: name.clone(), why })?;
            }
            self.wake_at(pacing::later(CRD_POLL));
            return self.wait_for("Progressing", &format!("CRD {name} to be served"), applied);
        }
        // A CRD that was left alone may not serve the version that the chart uses.
        let mut kinds = plan.draft.manifest.objects.iter().map(|object| &object.target.kind);
        match kinds.find(|kind| self.release.catalog.kind(&kind.api_version, &kind.name).is_none())
        {
            Some(kind) => Err(Error::UnknownKind(format!("{} {}", kind.api_version, kind.name))),
            None => Ok(()),
        }
    }

    /// Creates the target namespace if that is asked for, and what `crds/` holds besides CRDs.
    async fn create_prerequisites(&self, plan: &Plan) -> Result<()> {
        let (resource, manifest) = (&self.release.resource, &plan.draft.manifest);
        let target = kinds::NAMESPACE.target("", resource.target_namespace());
        let plain = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": target.id.name, "labels": {"name": target.id.name}}});
        // If the chart has the namespace too, it must be the release's from the start.
        let body = manifest
            .objects
            .iter()
            .find(|object| object.target == target)
            .map_or(&plain, |object| &object.body);
        let is_wanted = resource.create_namespace() && meta(body, "name") != self.release.home();
        let extras = manifest.extras.iter().map(|object| (&object.target, &object.body));
        let missing: Vec<_> =
            is_wanted.then_some((&target, body)).into_iter().chain(extras).collect();
        for (target, body) in missing {
            if self.release.read(target).await?.is_none() {
                self.release
                    .client
                    .apply(target, MANAGER, body, Mode::Real)
                    .await
                    .doing("create", target)?;
            }
        }
        Ok(())
    }

    /// Writes a revision's pending record, and before that, to status, its digest and the objects that it may create.
    pub(super) async fn open_revision(
        &mut self,
        mut revision: Revision,
        mut record: Record,
        salt: &str,
        objects: Vec<status::Object>,
    ) -> Result<Stored> {
        let now = Timestamp::now();
        let (status, doing) = pending(revision.action);
        record.version = revision.number;
        record.info.status = status;
        record.info.description =
            format!("{doing} {} {}", revision.chart.name, revision.chart.version);
        record.info.first_deployed = Some(self.first_deployed().await?.unwrap_or(now));
        record.info.last_deployed = Some(now);
        self.release.claim(&mut record, salt);
        revision.digest = digest([salt, &record.digest()]);
        revision.since = Some(Time(whole_seconds()));

        let identity = |object: &status::Object| {
            (
                object.api_version.clone(),
                object.kind.clone(),
                object.namespace.clone(),
                object.name.clone(),
            )
        };
        let mut known: HashSet<_> =
            self.status.objects.iter().chain(&self.status.ledger.strays).map(identity).collect();
        self.status
            .ledger
            .strays
            .extend(objects.into_iter().filter(|object| known.insert(identity(object))));
        self.status.ledger.intent = Some(revision);
        self.status.plan = None;
        self.setback = None;
        self.checkpoint(&record.info.description).await?;

        self.make_room(record.version).await?;
        let tampered = self.records.history.get(record.version).cloned();
        let entry = self.write(&record, Some(Stage::Objects), tampered.as_ref()).await?;
        let ledger = &mut self.status.ledger;
        ledger.attempt =
            ledger.intent.take().map(|intent| Revision { uid: Some(entry.uid.clone()), ..intent });
        ledger.reclaiming = false;
        Ok(Stored { record, entry })
    }

    async fn first_deployed(&mut self) -> Result<Option<Timestamp>> {
        let Some(entry) = self.records.history.in_force().first() else { return Ok(None) };
        if self.pass.record.as_ref().is_none_or(|stored| stored.entry != *entry) {
            self.pass.record = self.release.read_record(entry.number).await?.map(Box::new);
        }
        Ok(self.pass.record.as_ref().and_then(|stored| stored.record.info.first_deployed))
    }

    /// Closes records that their writers abandoned, and deletes those beyond `maxHistory`.
    async fn make_room(&mut self, number: u32) -> Result<()> {
        let earlier: Vec<_> =
            self.records.history.0.iter().filter(|entry| entry.number != number).cloned().collect();
        let statuses: Vec<_> = earlier.iter().map(|entry| (entry.number, entry.status)).collect();
        let expired = hrr_release::expired(&statuses, self.release.resource.max_history());
        for entry in &earlier {
            let ledger = &self.status.ledger;
            // Until the new record exists, these are what a restart goes by.
            let is_needed = ledger
                .fallback
                .iter()
                .chain(&ledger.attempt)
                .any(|revision| revision.number == entry.number);
            if entry.status.is_pending() || entry.status == Status::Uninstalling {
                self.status.ledger.reclaiming = super::custody::remembers(ledger);
                self.restate(entry.number, Status::Failed, Some("Abandoned before it finished"))
                    .await?;
            } else if expired.contains(&entry.number) && !is_needed {
                self.delete_record(entry).await?;
            }
        }
        Ok(())
    }
}

/// The status of an action's record while it is under way, and the word for that.
pub fn pending(action: Action) -> (Status, &'static str) {
    match action {
        Action::Install => (Status::PendingInstall, "Installing"),
        Action::Upgrade => (Status::PendingUpgrade, "Upgrading to"),
        Action::Rollback => (Status::PendingRollback, "Rolling back to"),
        Action::Adopt => (Status::PendingUpgrade, "Adopting"),
    }
}
