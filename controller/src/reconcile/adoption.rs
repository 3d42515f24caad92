//! Takes over a release that status cannot vouch for. Nothing in its records is applied: the chart is rendered anew.

use std::collections::{BTreeSet, HashMap};

use hrr_crd::HelmRenderedRelease;
use hrr_crd::status::Action;
use hrr_release::Status;
use serde_json::Value;

use super::custody::remembers;
use super::deploy::Plan;
use super::prepare::Candidate;
use super::registry::Key;
use super::upkeep::expires;
use super::worker::Worker;
use crate::cluster::{kinds, label, meta};
use crate::error::{Doing, Error, Result};
use crate::plan::{Effect, Stored};

impl Worker {
    /// A plan that only writes a record, if the release already is what the spec asks for, and else an upgrade.
    pub(super) async fn adopt(&mut self, candidate: Candidate) -> Result<Plan> {
        self.check_claimant().await?;
        let (history, ledger) = (self.records.history.clone(), self.status.ledger.clone());
        let is_new = !remembers(&ledger) && !self.release.resource.take_ownership();
        // A record that is ours and does not match its digest has been tampered with, and says nothing.
        let rewritten = ledger
            .deployed
            .as_ref()
            .filter(|ours| history.newest().is_none_or(|newest| newest.number <= ours.number));
        let found = match history.newest().filter(|_| rewritten.is_none()) {
            Some(newest) => self.release.read_record(newest.number).await?,
            None => None,
        };
        let chart = &candidate.inputs.summary;
        if let Some(other) = found
            .as_ref()
            .map(|found| found.record.chart_name())
            .filter(|name| is_new && *name != chart.name)
        {
            return Err(Error::Conflict(format!(
                "Helm release {} exists and is of chart {other}, not {}; set takeOwnership to replace it",
                self.release.owner(),
                chart.name
            )));
        }
        let recorded = self.release.recorded_objects(&history).await?;
        let next = history
            .next_number()
            .max(ledger.deployed.as_ref().map_or(0, |ours| ours.number.saturating_add(1)));
        let as_it_is = match (rewritten, &found) {
            (Some(ours), _) if ours.chart.version == chart.version && ledger.attempt.is_none() => {
                Some(candidate.revision(
                    ours.number,
                    Action::Adopt,
                    (ours.rendered_revision, ours.rendered_upgrade),
                ))
            }
            (None, Some(Stored { record, entry }))
                if entry.status == Status::Deployed && record.chart_version() == chart.version =>
            {
                Some(candidate.revision(next, Action::Adopt, (entry.number, entry.number > 1)))
            }
            _ => None,
        };
        let mut plan = None;
        if let Some(revision) = as_it_is {
            let draft = self.render(&candidate, &revision).await?;
            let quiet =
                self.survey(candidate.clone(), revision, draft, Some(recorded.clone())).await?;
            plan = self.changes_nothing(&quiet, found.as_ref()).await?.then_some(quiet);
        }
        let mut plan = match plan {
            Some(plan) => plan,
            None => {
                let action = self.next_action();
                let revision = candidate.revision(next, action, (next, action != Action::Install));
                let draft = self.render(&candidate, &revision).await?;
                self.survey(candidate, revision, draft, Some(recorded)).await?
            }
        };
        plan.only_rewrites = rewritten.is_some() && plan.revision.action == Action::Adopt;
        if is_new {
            self.check_flux(&plan).await?;
        }
        Ok(plan)
    }

    async fn changes_nothing(&mut self, plan: &Plan, found: Option<&Stored>) -> Result<bool> {
        let mut before = HashMap::new();
        if let Some(found) = found {
            let Ok(manifest) = self.manifest_of(&found.record) else { return Ok(false) };
            before
                .extend(manifest.objects.into_iter().map(|object| (object.target.id, object.body)));
        }
        for (object, live) in plan.draft.manifest.objects.iter().zip(&plan.survey.live) {
            match self.release.effect(object, before.get(&object.target.id), live.as_ref()).await? {
                Effect::None => {}
                Effect::Add if expires(&object.body) => {}
                _ => return Ok(false),
            }
        }
        Ok(plan.survey.removals.is_empty())
    }

    /// Fails if the records were written for another resource that still has this release.
    pub(super) async fn check_claimant(&self) -> Result<()> {
        let claimant = self.records.history.newest().and_then(|newest| newest.claimant.as_ref());
        let Some(claimant) = claimant.filter(|claimant| claimant.uid != self.status.ledger.uid)
        else {
            return Ok(());
        };
        let other = if self.cx.sharded {
            let all = self.cx.client.items(&kinds::RESOURCE, &claimant.namespace, &[]).await;
            let mut all =
                all.doing("list the resources in namespace", &claimant.namespace)?.into_iter();
            all.find(|other| meta(other, "uid") == claimant.uid)
                .and_then(|other| serde_json::from_value(other).ok())
        } else {
            self.cx.registry.by_uid(&claimant.uid)
        };
        let ours = &self.release.resource;
        let is_same_release = |other: &HelmRenderedRelease| {
            other.release_name() == ours.release_name()
                && other.target_namespace() == ours.target_namespace()
        };
        match other.filter(|other| is_same_release(other)) {
            Some(other) => Err(Error::Conflict(format!(
                "Helm release {} belongs to the HelmRenderedRelease {}",
                self.release.owner(),
                Key::of(&*other)
            ))),
            None => Ok(()),
        }
    }

    /// Fails if a Flux HelmRelease still manages the release. It is beside the records, or where the objects say.
    async fn check_flux(&self, plan: &Plan) -> Result<()> {
        let Some(kind) = self.release.catalog.preferred("helm.toolkit.fluxcd.io", "HelmRelease")
        else {
            return Ok(());
        };
        let owner = self.release.owner();
        let objects = plan
            .survey
            .live
            .iter()
            .flatten()
            .chain(plan.survey.removals.iter().map(|object| &object.live));
        let labelled = objects.filter_map(|live| label(live, "helm.toolkit.fluxcd.io/namespace"));
        for namespace in labelled.chain([owner.namespace.as_str()]).collect::<BTreeSet<_>>() {
            let releases = self.cx.client.items(kind, namespace, &[]).await;
            let releases = releases.doing("list the Flux HelmReleases in namespace", namespace)?;
            if let Some(flux) =
                releases.iter().find(|flux| manages(flux, &owner.name, &owner.namespace))
            {
                return Err(Error::Conflict(format!(
                    "the Flux HelmRelease {namespace}/{} still manages Helm release {owner}; suspend it and then delete \
                     it, or set takeOwnership",
                    meta(flux, "name")
                )));
            }
        }
        Ok(())
    }
}

fn manages(flux: &Value, name: &str, namespace: &str) -> bool {
    let spec = |field: &str| flux["spec"][field].as_str().filter(|text| !text.is_empty());
    let default_name = match spec("targetNamespace") {
        Some(target) => format!("{target}-{}", meta(flux, "name")),
        None => meta(flux, "name").into(),
    };
    // Flux shortens a long name, and then only its status has it.
    let is_named = spec("releaseName").unwrap_or(&default_name) == name
        || flux["status"]["history"][0]["name"] == name;
    is_named && spec("storageNamespace").unwrap_or(meta(flux, "namespace")) == namespace
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn knows_which_release_a_flux_resource_manages() {
        let flux = |spec| json!({"metadata": {"name": "web", "namespace": "flux"}, "spec": spec});
        assert!(manages(&flux(json!({})), "web", "flux"));
        assert!(manages(
            &flux(json!({"targetNamespace": "a", "storageNamespace": "a"})),
            "a-web",
            "a"
        ));
        assert!(!manages(&flux(json!({"releaseName": "other"})), "web", "flux"));
        assert!(!manages(&flux(json!({"storageNamespace": "a"})), "web", "flux"));
    }
}
