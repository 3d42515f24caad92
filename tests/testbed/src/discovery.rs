//! Turns the names by which tests call kinds into API paths.

use anyhow::Result;
use serde_json::Value;

use crate::Api;

/// One kind in one version.
pub(crate) struct Resource {
    api_version: String,
    group: String,
    plural: String,
    /// The kind, the plural and the short names.
    names: Vec<String>,
    namespaced: bool,
}

impl Resource {
    pub fn is_named(&self, wanted: &str) -> bool {
        let (name, in_scope) = match (wanted.rsplit_once('/'), wanted.split_once('.')) {
            (Some((api_version, name)), _) => (name, api_version == self.api_version),
            (None, Some((name, group))) => (name, group == self.group),
            (None, None) => (wanted, true),
        };
        in_scope && self.names.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    pub fn path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

/// Everything that the server serves, in its order of preference.
pub(crate) fn run(api: &Api) -> Result<Vec<Resource>> {
    let accept =
        [("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut found = Vec::new();
    for root in ["/api", "/apis"] {
        for entry in items(&api.request("GET", root, &accept, None)?.success()?["items"]) {
            let group = text(&entry["metadata"]["name"]);
            for version in items(&entry["versions"]) {
                let api_version = format!("{group}/{}", text(&version["version"]))
                    .trim_start_matches('/')
                    .to_owned();
                found.extend(items(&version["resources"]).map(|resource| {
                    Resource {
                        api_version: api_version.clone(),
                        group: group.clone(),
                        plural: text(&resource["resource"]),
                        names: [&resource["responseKind"]["kind"], &resource["resource"]]
                            .into_iter()
                            .chain(items(&resource["shortNames"]))
                            .map(text)
                            .collect(),
                        namespaced: resource["scope"] == "Namespaced",
                    }
                }));
            }
        }
    }
    Ok(found)
}

/// The items of a JSON list; none if it is absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
