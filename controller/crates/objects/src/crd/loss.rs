//! The versions and fields that replacing a live CRD would take away.

use serde_json::Value;

use super::{Claim, OWNER};
use crate::{
    fields::{self, Owners},
    json::{annotation, items, members, text},
};

/// What would be lost by applying `desired`.
pub fn loss(desired: &Value, live: &Value, claim: &Claim) -> Option<String> {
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
    // If the live CRD is ours and lacks something that the chart's has, it is the older one, whatever else it has.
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
