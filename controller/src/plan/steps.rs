//! A plan: a checked revision, the digest that names it, and the steps that it takes.

use std::collections::HashMap;
use std::fmt;

use hrr_crd::status::{self, Action, Revision};
use hrr_objects::ObjectId;
use hrr_objects::crd::Verdict;
use hrr_objects::redact::Redactor;
use hrr_release::Event;
use serde_json::{Value, json};

use super::risks::{self, Risks};
use super::{
    CrdChange, Draft, Effect, Existing, History, Manifest, Object, Release, Survey, digest,
};
use crate::error::Result;

const MAX_SUMMARY_STEPS: usize = 50;
const MAX_CAUSES: usize = 5;
const BECAUSE: &str = "because ";

/// The bodies that objects were last deployed with.
pub type Bodies = HashMap<ObjectId, Value>;

/// A checked revision, ready to be written.
pub struct Plan {
    /// The revision, as yet without its record's digest.
    pub revision: Revision,
    /// What is rendered.
    pub draft: Draft,
    /// How the cluster stands to it.
    pub survey: Survey,
    /// The salt of the release's digests.
    pub salt: String,
    /// The objects of records that status does not vouch for.
    pub recorded: Vec<status::Object>,
    /// The answers that changed. Empty unless the cluster caused this plan.
    pub causes: Vec<String>,
    pub(super) memo_is_lost: bool,
    pub(super) only_rewrites: bool,
}

/// One thing that a plan does.
pub enum Step<'a> {
    /// Deletes an object.
    Remove(&'a Existing),
    /// Creates or upgrades a CRD, with this body.
    Crd(&'a CrdChange, &'a Value),
    /// Creates an object, or alters this live one.
    Apply(&'a Object, Option<&'a Value>),
    /// Creates a hook's object.
    Hook(Event, &'a Object),
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = |exists| if exists { "change" } else { "add" };
        match self {
            Self::Remove(object) => write!(f, "remove {}", object.target),
            Self::Crd(crd, _) => write!(f, "{} {}", verb(crd.live.is_some()), crd.target),
            Self::Apply(object, live) => write!(f, "{} {}", verb(live.is_some()), object.target),
            Self::Hook(event, object) => write!(f, "run {event} hook {}", object.target),
        }
    }
}

impl Plan {
    /// Why the plan must wait for a person, if it must.
    pub fn demand(&self, release: &Release) -> Option<String> {
        let is_blind = self.draft.is_blind(&release.catalog);
        let risks = Risks {
            only_rewrites: self.only_rewrites,
            data_loss: &self.survey.data_loss,
            removal: self.survey.removals.first().map(|object| &object.target.id),
            followed: self.revision.followed,
            memo_is_lost: self.memo_is_lost,
            unreachable: release.catalog.unreachable().first().filter(|_| is_blind),
        };
        risks::demand(&release.resource, &risks)
    }

    /// Names exactly this plan. The memo's salt keeps it from giving away what is in it.
    pub fn digest(&self, release: &Release) -> String {
        let (resource, manifest) = (&release.resource, &self.draft.manifest);
        // Not the CRDs' verdicts, which change once the plan is half carried out.
        let settings = json!([
            self.revision.action,
            resource.crds(),
            resource.take_ownership(),
            resource.create_namespace(),
            resource.on_immutable_change(),
            resource.service_account_name(),
        ]);
        let fixed = [self.draft.memo.seal(), settings.to_string(), self.draft.record.digest()];
        let unrecorded =
            manifest.crds.iter().chain(manifest.extras.iter().map(|extra| &extra.body));
        let removals = self.survey.removals.iter().map(|object| object.target.to_string());
        digest(fixed.into_iter().chain(unrecorded.map(ToString::to_string)).chain(removals))
    }

    /// What the plan does, the gravest first.
    pub async fn steps(&self, release: &Release, before: &Bodies) -> Result<Vec<Step<'_>>> {
        let mut steps: Vec<_> = self.survey.removals.iter().map(Step::Remove).collect();
        steps
            .sort_by_key(|step| !matches!(step, Step::Remove(gone) if gone.target.id.holds_data()));
        steps.extend(crd_steps(&self.survey.crds));
        for extra in &self.draft.manifest.extras {
            if release.read_if_served(&extra.target).await?.is_none() {
                steps.push(Step::Apply(extra, None));
            }
        }
        // An adoption is made only if it changes nothing.
        let objects = self.draft.manifest.objects.iter().zip(&self.survey.live);
        for (object, live) in objects.filter(|_| self.revision.action != Action::Adopt) {
            let before = before.get(&object.target.id);
            if release.effect(object, before, live.as_ref()).await? != Effect::None {
                steps.push(Step::Apply(object, live.as_ref()));
            }
        }
        let hooks = self.draft.hook_objects(self.revision.action);
        steps.extend(hooks.map(|(event, _, object)| Step::Hook(event, object)));
        Ok(steps)
    }

    /// What status shows of a waiting plan: why it waits, what caused it, and its first steps.
    pub fn summary(&self, why: String, steps: &[Step<'_>]) -> Vec<String> {
        let causes = self.causes.iter().take(MAX_CAUSES).map(|cause| format!("{BECAUSE}{cause}"));
        let shown = steps.iter().take(MAX_SUMMARY_STEPS).map(ToString::to_string);
        let more = (steps.len() > MAX_SUMMARY_STEPS)
            .then(|| format!("and {} more", steps.len() - MAX_SUMMARY_STEPS));
        [why].into_iter().chain(causes).chain(shown).chain(more).collect()
    }

    /// The causes in a [`Plan::summary`]. Once a plan waits, nothing else remembers them.
    pub(super) fn causes_in(shown: &status::Plan) -> impl Iterator<Item = String> {
        shown.summary.iter().filter_map(|line| line.strip_prefix(BECAUSE)).map(Into::into)
    }
}

/// The steps for those of these CRDs that are applied.
pub fn crd_steps(crds: &[CrdChange]) -> impl Iterator<Item = Step<'_>> {
    crds.iter().filter_map(|change| match &change.verdict {
        Verdict::Apply(body) => Some(Step::Crd(change, body)),
        Verdict::Unchanged | Verdict::Leave(_) => None,
    })
}

impl Release {
    /// The bodies in the last deployed record. Anyone may have written that, so they serve only to be compared with.
    pub async fn earlier_bodies(
        &self,
        history: &History,
        redactor: &mut Redactor,
    ) -> Result<Bodies> {
        let Some(entry) = history.in_force().first() else { return Ok(Bodies::new()) };
        let stored = self.read_record(entry.number).await?;
        Ok(stored.and_then(|it| self.bodies(&it.record.manifest, redactor)).unwrap_or_default())
    }

    /// The bodies in a manifest, if it can be read. The redactor learns of its Secrets.
    pub(super) fn bodies(&self, manifest: &str, redactor: &mut Redactor) -> Option<Bodies> {
        let objects = Manifest::parse(manifest, &self.owner(), &self.catalog).ok()?.objects;
        objects.iter().for_each(|object| redactor.add_object(&object.body));
        Some(objects.into_iter().map(|object| (object.target.id, object.body)).collect())
    }
}
