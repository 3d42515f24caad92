//! Carries out a plan as far as its pending record: CRDs, the namespace and the memo come first.

use std::time::Duration;

use hrr_objects::crd::{self, Verdict};
use hrr_objects::fields::MANAGER;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::pacing;
use super::worker::Worker;
use crate::cluster::{Mode, kinds, meta};
use crate::error::{Doing, Error, Result};
use crate::plan::Plan;

/// Nothing tells when every API server validates against an upgraded CRD, and until then new fields are refused.
const SCHEMA_PROPAGATION: Duration = Duration::from_secs(1);
/// A CRD's status changes before discovery does.
const CRD_POLL: Duration = Duration::from_millis(250);

/// A plan that is permitted, and approved if it had to be.
pub struct Cleared {
    plan: Plan,
    /// Whether the objects are as the deployed revision left them.
    untouched: bool,
    /// When the CRDs were applied.
    crds_applied: Option<Timestamp>,
}

impl Cleared {
    pub fn new(plan: Plan, untouched: bool) -> Self {
        Self { plan, untouched, crds_applied: None }
    }
}

impl Worker {
    pub(super) async fn deploy(&mut self) -> Result<()> {
        let Some(mut cleared) = self.plan.take() else { return Ok(()) };
        let plan = &cleared.plan;
        let just_surveyed = cleared.crds_applied.is_none();
        if just_surveyed {
            self.begin().await?;
            self.apply_crds(&plan.survey.crds).await?;
        }
        self.await_crds(plan, *cleared.crds_applied.get_or_insert_with(Timestamp::now)).await?;
        if self.is_waiting() {
            self.plan = Some(cleared);
            return Ok(());
        }
        self.create_prerequisites(plan).await?;

        let Cleared { plan, untouched, .. } = *cleared;
        let Plan { mut revision, draft, survey, salt, recorded, causes, .. } = plan;
        if !draft.memo.is_empty() {
            revision.memo = Some(draft.memo.save(&self.release, &self.status).await?);
        }
        if !causes.is_empty() {
            self.announce("ClusterChanged", &format!("Upgrading because {}", causes.join(", ")));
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
    async fn await_crds(&mut self, plan: &Plan, applied: Timestamp) -> Result<()> {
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
}
