//! Whether a release may write a CRD.
//!
//! A CRD is shared by the whole cluster, and a wrong one loses other people's data. So it has one owning release, is
//! never taken back to an older chart's version, and never loses a version that objects are stored in. All that these
//! rules need is kept in annotations on the CRD, so they hold across restarts, uninstalls and operators.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    fields::{self, Owners, holds_certificate},
    json::{
        self, annotate, annotation, condition, explanation, is_terminating, items, members, text,
    },
    mend,
    ownership::{self, Owner, RESOURCE_POLICY},
};

const OWNER: &str = "hrr.dev/release";
const CHART: &str = "hrr.dev/chart";
const CHART_VERSION: &str = "hrr.dev/chart-version";
const DIGEST: &str = "hrr.dev/digest";
/// Releases that the CRD was taken from. None takes it back, so two that both set `takeOwnership` cannot fight.
const FORMER_OWNERS: &str = "hrr.dev/former-releases";

const CLIENT_CONFIG: &str = "/spec/conversion/webhook/clientConfig";

/// A release's standing to write a CRD.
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
    let digest = hex::encode(Sha256::digest(marked["spec"].to_string()));
    annotate(&mut marked, DIGEST, &digest);
    annotate(&mut marked, OWNER, &claim.owner.to_string());
    annotate(&mut marked, CHART, &claim.chart);
    annotate(&mut marked, CHART_VERSION, &claim.chart_version);
    annotate(&mut marked, RESOURCE_POLICY, "keep");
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

/// What would be lost by applying `desired`.
fn loss(desired: &Value, live: &Value, claim: &Claim) -> Option<String> {
    if let Some(stored) = items(&live["status"]["storedVersions"])
        .iter()
        .find(|name| version(desired, name).is_none())
    {
        return Some(format!(
            "objects may be stored as {}, a version that the chart's CRD lacks",
            text(stored)
        ));
    }
    if desired["spec"]["scope"] != live["spec"]["scope"] {
        return Some(format!(
            "its scope is {}, and that cannot change",
            text(&live["spec"]["scope"])
        ));
    }
    // Helm never upgrades `crds/`, so people do it by hand, and nothing records from which chart. Only the content can
    // show that such a CRD is ahead of ours.
    let is_marked = annotation(live, OWNER).is_some();
    let by_hand = Owners::of(live).fields(&["spec", "versions"]).include_other()
        || claim.recognised && !is_marked;
    if !by_hand || claim.take_ownership {
        return None;
    }
    let lost = lost_part(desired, live)?;
    // Over our own CRD, one that lacks something of ours is an older one, whatever else it has.
    if (is_marked || claim.recognised) && lost_part(live, desired).is_some() {
        return None;
    }
    let writer = fields::rival(live, &["/spec/versions".into()])
        .map_or("someone else".into(), |manager| format!("the field manager {manager}"));
    Some(format!(
        "{writer} gave it {lost}, which the chart's CRD lacks; set `takeOwnership` to replace it"
    ))
}

fn version<'a>(crd: &'a Value, name: &Value) -> Option<&'a Value> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == *name)
}

/// A version or field that the CRD `before` has and `after` lacks.
fn lost_part(after: &Value, before: &Value) -> Option<String> {
    items(&before["spec"]["versions"]).iter().find_map(|present| {
        let path = match version(after, &present["name"]) {
            Some(wanted) => lost_field(
                &wanted["schema"]["openAPIV3Schema"],
                &present["schema"]["openAPIV3Schema"],
            )?,
            None => String::new(),
        };
        Some(format!("{}{path}", text(&present["name"])))
    })
}

/// A field that the `live` schema has and the `desired` one lacks.
fn lost_field(desired: &Value, live: &Value) -> Option<String> {
    let in_properties = members(&live["properties"]).find_map(|(name, present)| {
        match desired["properties"].get(name) {
            Some(wanted) => Some(format!(".{name}{}", lost_field(wanted, present)?)),
            None => (desired["x-kubernetes-preserve-unknown-fields"] != true)
                .then(|| format!(".{name}")),
        }
    });
    in_properties.or_else(|| {
        ["items", "additionalProperties"]
            .iter()
            .find_map(|key| lost_field(&desired[key], live.get(key)?))
    })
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

/// Whether the server serves the CRD's kind yet, or why it will not.
pub fn is_served(live: &Value) -> Result<bool, String> {
    if is_terminating(live) {
        return Err("it is being deleted".into());
    }
    let bad_bundle =
        condition(live, "Established", "False").filter(|why| why["reason"] == "InvalidCABundle");
    match condition(live, "NamesAccepted", "False").or(bad_bundle) {
        Some(refusal) => Err(explanation(refusal)),
        None => Ok(condition(live, "Established", "True").is_some()),
    }
}

/// A kind at one version, as discovery lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedKind {
    /// The API group.
    pub group: String,
    /// The version, without the group.
    pub version: String,
    /// The kind.
    pub kind: String,
    /// The resource's name in URLs.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
}

/// What a CRD serves: its kind, at each served version.
pub fn kinds(crd: &Value) -> Vec<ServedKind> {
    let spec = &crd["spec"];
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    served
        .map(|version| ServedKind {
            group: text(&spec["group"]).into(),
            version: text(&version["name"]).into(),
            kind: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
            namespaced: spec["scope"] != "Cluster",
        })
        .collect()
}

#[cfg(test)]
mod tests;
