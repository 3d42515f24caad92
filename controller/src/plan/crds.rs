//! Compares a chart's CRDs with the cluster's, and applies them.

use hrr_crd::{CrdPolicy, status};
use hrr_objects::crd::{self, Claim, Verdict};
use hrr_render::semver::Version;
use serde_json::Value;

use super::{Object, Release, in_parallel};
use crate::cluster::{Mode, Target, kinds, meta};
use crate::error::{Doing, Error, Result};

const LEFT: &str = "left as it is";

/// One CRD of a chart, and what is to be done about it.
pub struct CrdChange {
    /// The CRD.
    pub target: Target,
    /// How it is in the cluster.
    pub live: Option<Value>,
    /// Whether it is applied.
    pub verdict: Verdict,
    /// Whether this very CRD was the release's when last seen.
    recognised: bool,
}

impl CrdChange {
    /// Whether status lists it as one that the release keeps as its chart has it.
    pub fn is_tended(&self, listed: &[status::Crd]) -> bool {
        listed.iter().any(|crd| crd.name == self.target.id.name && !crd.message.starts_with(LEFT))
    }

    /// The CRD as status lists it.
    pub fn entry(&self) -> status::Crd {
        let message = match &self.verdict {
            Verdict::Leave(why) => format!("{LEFT}: {why}"),
            _ => String::new(),
        };
        let is_ours = self.recognised || !matches!(self.verdict, Verdict::Leave(_));
        let uid = self.live.as_ref().filter(|_| is_ours).map(|live| meta(live, "uid").into());
        status::Crd { name: self.target.id.name.clone(), uid, message }
    }
}

impl Release {
    /// Decides about each CRD. `known` is what status lists, and `inherited` says that the chart came with an adopted
    /// Helm release.
    pub async fn survey_crds(
        &self,
        crds: &[Value],
        chart: &status::Chart,
        known: &[status::Crd],
        inherited: bool,
    ) -> Result<Vec<CrdChange>> {
        let claim = &Claim {
            owner: self.owner(),
            chart: chart.name.clone(),
            chart_version: chart.version.clone(),
            may_upgrade: self.resource.crds() == CrdPolicy::Upgrade,
            take_ownership: self.resource.take_ownership(),
            inherited,
            recognised: false,
        };
        let is_older = |a: &str, b: &str| matches!((Version::parse(a), Version::parse(b)), (Ok(a), Ok(b)) if a < b);
        let mut decisions = Vec::new();
        for desired in crds {
            decisions.push(async move {
                if desired["apiVersion"] != kinds::CRD.api_version {
                    let needed = format!("{} CustomResourceDefinition", desired["apiVersion"])
                        .replace('"', "");
                    return Err(Error::UnknownKind(format!(
                        "{needed}, which {} needs",
                        meta(desired, "name")
                    )));
                }
                let target = kinds::CRD.target("", meta(desired, "name"));
                let live = self.read(&target).await?;
                let uid = live.as_ref().map(|live| meta(live, "uid"));
                let recognised = uid.is_some() && known.iter().any(|crd| crd.uid.as_deref() == uid);
                let claim = Claim { recognised, ..claim.clone() };
                let verdict = crd::decide(desired, live.as_ref(), &claim, is_older);
                Ok(CrdChange { target, live, verdict, recognised })
            });
        }
        in_parallel(decisions).await
    }

    /// Applies a CRD if that is the verdict, and returns it as it then is.
    pub async fn apply_crd(&self, change: &CrdChange, mode: Mode) -> Result<Option<Value>> {
        let Verdict::Apply(body) = &change.verdict else { return Ok(None) };
        let mut live = change.live.clone();
        if let Some(live) = live.as_mut().filter(|_| mode == Mode::Real) {
            self.take_over(&change.target, live).await?;
            if let Some(patch) = crd::conversion_patch(body, live) {
                *live = self
                    .client
                    .patch(&change.target, "", &patch)
                    .await
                    .doing("update", &change.target)?;
            }
        }
        let object = Object::new(change.target.clone(), Value::Null);
        let mut body = body.clone();
        // The verdict holds for the CRD that was read. Another release may be creating or upgrading it right now.
        // An apply that names a version that no object has can only create.
        body["metadata"]["resourceVersion"] =
            live.as_ref().map_or("1", |live| meta(live, "resourceVersion")).into();
        Ok(Some(self.apply(&object, body, live.as_ref(), mode).await?.live))
    }
}
