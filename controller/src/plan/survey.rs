//! Holds a draft against the live cluster: what exists, whose it is, what would go, and whether it is permitted.

use std::collections::HashSet;

use hrr_crd::status::{self, Action, Status};
use hrr_objects::{ObjectId, fields, items, ownership};
use hrr_release::DeletePolicy;
use serde_json::Value;

use super::{CrdChange, Draft, History, Manifest, Object, Purpose, Release, in_parallel, locate};
use crate::cluster::{Mode, Target, deleted_at, meta};
use crate::error::{Error, Result};

/// Kinds that the built-in `admin` role may write in any cluster, so that the default identity need not try them.
const ADMIN_KINDS: [(&str, &[&str]); 6] = [
    ("", &["ConfigMap", "PersistentVolumeClaim", "Pod", "Secret", "Service", "ServiceAccount"]),
    ("apps", &["DaemonSet", "Deployment", "StatefulSet"]),
    ("autoscaling", &["HorizontalPodAutoscaler"]),
    ("batch", &["CronJob", "Job"]),
    ("networking.k8s.io", &["Ingress", "NetworkPolicy"]),
    ("policy", &["PodDisruptionBudget"]),
];

/// An object that exists.
pub struct Existing {
    /// The object.
    pub target: Target,
    /// How it is in the cluster.
    pub live: Value,
}

/// What a deploy does to one of its objects, as far as can be told without a dry run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It is created.
    Add,
    /// It is altered.
    Change,
    /// It stays as it is.
    None,
}

/// How the cluster stands to a draft.
pub struct Survey {
    /// For each of the draft's objects, the live one.
    pub live: Vec<Option<Value>>,
    /// The release's objects that the draft lacks, which would be deleted.
    pub removals: Vec<Existing>,
    /// The draft's CRDs.
    pub crds: Vec<CrdChange>,
    /// Volumes and namespaces that would be deleted.
    pub data_loss: Vec<ObjectId>,
}

impl Release {
    /// The objects that the records in force list. Since anyone may have written those, an object counts as the
    /// release's only if it says so itself.
    pub async fn recorded_objects(&self, history: &History) -> Result<Vec<status::Object>> {
        let mut objects = Vec::new();
        for entry in history.in_force().iter().rev() {
            let Some(stored) = self.read_record(entry.number).await? else { continue };
            let manifest = Manifest::parse(&stored.record.manifest, &self.owner(), &self.catalog);
            objects.extend(manifest.iter().flat_map(Manifest::entries));
        }
        Ok(objects)
    }

    /// Reads all that an action would touch. `recorded` are the objects of records that status does not vouch for.
    pub async fn survey(
        &self,
        draft: &Draft,
        action: Action,
        chart: &status::Chart,
        status: &Status,
        recorded: Option<&[status::Object]>,
    ) -> Result<Survey> {
        let objects = &draft.manifest.objects;
        let live = self.read_claimable(objects, &status.objects).await?;
        let known = status
            .objects
            .iter()
            .chain(&status.ledger.strays)
            .chain(recorded.into_iter().flatten());
        let removals = self.removals(known.collect(), objects).await?;
        let mut data_loss: Vec<_> = removals
            .iter()
            .map(|gone| gone.target.id.clone())
            .filter(ObjectId::holds_data)
            .collect();
        for (_, hook, Object { target, .. }) in draft.hook_objects(action) {
            if target.id.holds_data()
                && hook.deletes_on(DeletePolicy::BeforeCreation)
                && self.read(target).await?.is_some()
            {
                data_loss.push(target.id.clone());
            }
        }
        // Only at first: later, an editor could bring an adoption about by spoiling a record.
        let inherited = recorded.is_some() && !status.ledger.remembers();
        let crds = self.survey_crds(&draft.manifest.crds, chart, &status.crds, inherited).await?;
        Ok(Survey { live, removals, crds, data_loss })
    }

    /// Reads objects that the release is about to apply, and fails if one of them is somebody else's.
    pub async fn read_claimable(
        &self,
        objects: &[Object],
        deployed: &[status::Object],
    ) -> Result<Vec<Option<Value>>> {
        let reads = objects.iter().map(|object| self.read_if_served(&object.target));
        let live = in_parallel(reads.collect()).await?;
        if self.resource.take_ownership() {
            return Ok(live);
        }
        for (Object { target, .. }, live) in objects.iter().zip(&live) {
            let Some(live) = live.as_ref().filter(|live| !self.owns(live)) else { continue };
            let was_deployed = || {
                deployed.iter().any(|entry| matches!(locate(entry, &self.catalog), Ok(Some(at)) if at.id == target.id))
            };
            let whose = match ownership::owner_of(live) {
                Some(owner) => format!("release {owner}"),
                // Somebody stripped the marks from an object of ours.
                None if was_deployed() => continue,
                None => "no Helm release".into(),
            };
            return Err(Error::Conflict(format!(
                "{target} exists and belongs to {whose}; set takeOwnership to take it over"
            )));
        }
        Ok(live)
    }

    /// Those of `known` that are not among `wanted`, exist, are still the release's, and do not ask to be kept.
    pub async fn removals(
        &self,
        known: Vec<&status::Object>,
        wanted: &[Object],
    ) -> Result<Vec<Existing>> {
        let mut seen: HashSet<_> = wanted.iter().map(|object| object.target.id.clone()).collect();
        let mut targets = Vec::new();
        for entry in known {
            targets.extend(
                locate(entry, &self.catalog)?.filter(|target| seen.insert(target.id.clone())),
            );
        }
        let mut owned = self.read_owned(targets).await?;
        owned.retain(|object| {
            !ownership::kept_on_prune(&object.live) && deleted_at(&object.live).is_none()
        });
        Ok(owned)
    }

    /// Those of these objects that exist and are the release's. A CRD is never among them.
    pub async fn read_owned(&self, targets: Vec<Target>) -> Result<Vec<Existing>> {
        // Controllers copy annotations to what they make. A forged record must not reach that in another namespace.
        let is_inherited = |live: &Value| {
            let mut owners = items(&live["metadata"]["ownerReferences"]).iter();
            meta(live, "namespace") != self.resource.target_namespace()
                && owners.any(|owner| owner["controller"] == true)
        };
        let reads =
            targets.into_iter().filter(|target| !target.id.is_crd()).map(|target| async move {
                Ok(self
                    .read(&target)
                    .await?
                    .filter(|live| self.owns(live) && !is_inherited(live))
                    .map(|live| Existing { target, live }))
            });
        Ok(in_parallel(reads.collect()).await?.into_iter().flatten().collect())
    }

    /// What applying an object over its earlier body would do.
    pub async fn effect(
        &self,
        object: &Object,
        before: Option<&Value>,
        live: Option<&Value>,
    ) -> Result<Effect> {
        let Some(live) = live else { return Ok(Effect::Add) };
        // Another body may drop fields, which no comparison with the live object shows.
        if before.is_some_and(|before| *before != object.body) {
            return Ok(Effect::Change);
        }
        let body = self.adapt(object, Some(live), Purpose::Deploy(before)).await?;
        Ok(if fields::differences(&body, live).is_empty() { Effect::None } else { Effect::Change })
    }

    /// Finds a missing permission before anything is written, by dry runs of one object of each kind and namespace.
    pub async fn check_permissions(
        &self,
        draft: &Draft,
        action: Action,
        survey: &Survey,
    ) -> Result<()> {
        let by_default = self.resource.service_account_name().is_none();
        let mut tried = HashSet::new();
        let objects = draft.manifest.objects.iter().zip(survey.live.iter().map(Option::as_ref));
        let hooks = draft.hook_objects(action).map(|(_, _, object)| (object, None));
        let doubtful =
            objects.chain(hooks).filter(|(Object { target: Target { id, .. }, .. }, _)| {
                let is_admins = ADMIN_KINDS
                    .iter()
                    .any(|(group, kinds)| *group == id.group && kinds.contains(&id.kind.as_str()));
                // Whether a role may be written depends on what it grants.
                id.kind.ends_with("Role")
                    || id.kind.ends_with("RoleBinding")
                    || !(by_default && is_admins && id.namespace == self.home())
                        && tried.insert((&id.group, &id.kind, &id.namespace))
            });
        let trials = doubtful.map(|(object, live)| async move {
            match self.apply(object, object.body.clone(), live, Mode::DryRun).await {
                Err(error) if error.is_forbidden() => Err(error),
                // Any other refusal may be for want of an object that comes first.
                _ => Ok(()),
            }
        });
        in_parallel(trials.collect()).await.map(drop)
    }
}
