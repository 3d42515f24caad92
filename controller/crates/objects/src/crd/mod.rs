//! Whether a release may write a CRD.
//!
//! A CRD is shared by the whole cluster, and a wrong one loses other people's data. So it has one owning release, is
//! never taken back to an older chart's version, and never loses a version that objects are stored in. All that these
//! rules need is kept in annotations on the CRD, so they hold across restarts, uninstalls and operators.

mod loss;
mod served;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use loss::loss;
use serde_json::{Value, json};
pub use served::{ServedKind, is_served, kinds};

use crate::{
    fields::{self, Owners, holds_certificate},
    json::{self, annotate, annotation, is_terminating},
    mend,
    ownership::{self, Owner},
};

const OWNER: &str = "hrr.dev/release";
const CHART: &str = "hrr.dev/chart";
const CHART_VERSION: &str = "hrr.dev/chart-version";
const DIGEST: &str = "hrr.dev/digest";
/// The releases that the CRD was taken from. None of them takes it back, even with `takeOwnership`.
const FORMER_OWNERS: &str = "hrr.dev/former-releases";

const CLIENT_CONFIG: &str = "/spec/conversion/webhook/clientConfig";

/// A release that wants to write a CRD, and what it is allowed to do.
#[derive(Clone, Debug)]
pub struct Claim {
    /// The release.
    pub owner: Owner,
    /// The name of its chart.
    pub chart: String,
    /// The version of its chart.
    pub chart_version: String,
    /// Whether it may change a CRD that exists.
    pub may_upgrade: bool,
    /// Whether it may take over a CRD that is not its own.
    pub take_ownership: bool,
    /// Whether the CRD came with a Helm release that was adopted. Helm leaves no mark on those from `crds/`.
    pub inherited: bool,
    /// Whether this very CRD was the release's when last seen. Whoever replaces a CRD erases its marks.
    pub recognised: bool,
}

/// What to do about one CRD.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Apply this: the chart's CRD with our marks.
    Apply(Value),
    /// It is as the chart has it.
    Unchanged,
    /// It stays as it is, for this reason.
    Leave(String),
}

/// Decides about the chart's CRD `desired`. `is_older(a, b)` tells whether chart version `a` precedes `b`.
pub fn decide(
    desired: &Value,
    live: Option<&Value>,
    claim: &Claim,
    is_older: impl Fn(&str, &str) -> bool,
) -> Verdict {
    let mut marked = mark(desired, claim);
    let Some(live) = live else { return Verdict::Apply(marked) };
    if is_terminating(live) {
        return Verdict::Leave("it is being deleted".into());
    }
    let former_owners = match check_owner(live, claim) {
        Ok(former_owners) => former_owners,
        Err(why) => return Verdict::Leave(why),
    };
    if !former_owners.is_empty() {
        annotate(&mut marked, FORMER_OWNERS, &former_owners.join(","));
    }
    // Some charts ship a real certificate as the placeholder. Until the chart changes, what replaced it may stay.
    let same_content = annotation(live, DIGEST) == annotation(&marked, DIGEST);
    let injected = Owners::of(live)
        .fields(&["spec", "conversion", "webhook", "clientConfig", "caBundle"])
        .include_other();
    let ignored =
        Vec::from_iter((same_content && injected).then(|| format!("{CLIENT_CONFIG}/caBundle")));
    fields::leave_to_others(&mut marked, live, false, &ignored);

    let differences = fields::differences(&marked, live);
    if differences.is_empty() {
        return Verdict::Unchanged;
    }
    let newer = annotation(live, CHART_VERSION).filter(|version| {
        annotation(live, CHART) == Some(&claim.chart) && is_older(&claim.chart_version, version)
    });
    let objection = match newer {
        Some(version) => Some(format!(
            "it comes from chart version {version}, which is newer than {}",
            claim.chart_version
        )),
        None if !claim.may_upgrade => {
            Some("it differs from the chart's, and `crds` is CreateOnly".into())
        }
        None => loss(&marked, live, claim),
    };
    match objection {
        None => Verdict::Apply(marked),
        Some(_)
            if same_content
                && differences.iter().all(|pointer| pointer.starts_with("/metadata/")) =>
        {
            Verdict::Unchanged
        }
        Some(why) => Verdict::Leave(why),
    }
}

fn mark(desired: &Value, claim: &Claim) -> Value {
    let mut marked = desired.clone();
    mend::before_apply(&mut marked);
    // With a placeholder the server does not establish the CRD, and an injector has no need of one.
    if let Some(config) =
        marked.pointer_mut(CLIENT_CONFIG).filter(|config| !holds_certificate(&config["caBundle"]))
    {
        json::remove(config, "caBundle");
    }
    let digest = HEXLOWER.encode(digest(&SHA256, marked["spec"].to_string().as_bytes()).as_ref());
    annotate(&mut marked, DIGEST, &digest);
    annotate(&mut marked, OWNER, &claim.owner.to_string());
    annotate(&mut marked, CHART, &claim.chart);
    annotate(&mut marked, CHART_VERSION, &claim.chart_version);
    ownership::keep(&mut marked);
    marked
}

/// The CRD's former owners once this release has it, or why this release may not have it.
fn check_owner(live: &Value, claim: &Claim) -> Result<Vec<String>, String> {
    let us = claim.owner.to_string();
    let mut former: Vec<String> = annotation(live, FORMER_OWNERS)
        .iter()
        .flat_map(|list| list.split(','))
        .map(Into::into)
        .collect();
    let owner = annotation(live, OWNER)
        .map(String::from)
        .or_else(|| Some(ownership::owner_of(live)?.to_string()));
    match owner {
        Some(owner) if owner == us => {}
        Some(owner) if former.contains(&us) => {
            return Err(format!(
                "release {owner} took it over; remove its annotation {FORMER_OWNERS} to take it back"
            ));
        }
        Some(owner) if claim.take_ownership => former.push(owner),
        Some(owner) => return Err(format!("it belongs to release {owner}")),
        None if claim.recognised => {}
        None => {
            // Helm skips a CRD that exists, so a chart's CRD is inherited only if Helm is among its writers.
            let writers = Owners::of(live);
            let inherited = claim.inherited
                && (writers.include_inherited() || writers.entries().next().is_none());
            if !inherited && !claim.take_ownership {
                return Err(
                    "this release did not create it; set `takeOwnership` to manage it".into()
                );
            }
        }
    }
    Ok(former)
}

/// A JSON patch to send before applying `desired`, if that turns off a conversion webhook of ours. An apply alone
/// would leave the injector's CA bundle behind, which the server refuses.
pub fn conversion_patch(desired: &Value, live: &Value) -> Option<Value> {
    let has_webhook = |crd: &Value| crd["spec"]["conversion"]["strategy"] == "Webhook";
    let owners = Owners::of(live).fields(&["spec", "conversion"]);
    let ours = owners.field("strategy").include_inherited()
        || desired["spec"]["conversion"]["strategy"] == "None";
    let injected = owners.fields(&["webhook", "clientConfig", "caBundle"]).include_other();
    (has_webhook(live) && !has_webhook(desired) && ours && injected)
        .then(|| fields::guarded(live, "/spec/conversion", json!({"strategy": "None"})))
}

#[cfg(test)]
mod tests;
