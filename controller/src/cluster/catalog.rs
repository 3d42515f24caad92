//! What the API server serves at one moment.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hrr_render::KubeVersion;
use serde::Deserialize;

use super::kind::group_of;
use super::{ApiError, Client, Kind};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// The server's version and kinds.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    version: Version,
    apis: Arc<BTreeSet<String>>,
    /// By name. The versions of a group come in the server's order of preference.
    kinds: HashMap<String, Vec<Arc<Kind>>>,
    unreachable: BTreeSet<String>,
}

impl Catalog {
    /// Asks the server, in three requests.
    pub async fn fetch(client: &Client) -> Result<Self, ApiError> {
        let (version, core, named): (_, Groups, Groups) = futures::try_join!(
            client.fetch("/version", "application/json"),
            client.fetch("/api", AGGREGATED),
            client.fetch("/apis", AGGREGATED),
        )?;
        Ok(Self::new(version, core.items.into_iter().chain(named.items)))
    }

    fn new(version: Version, groups: impl Iterator<Item = Group>) -> Self {
        let mut catalog = Self { version, ..Self::default() };
        let mut apis = BTreeSet::new();
        for group in groups {
            for served in group.versions {
                let api_version = match group.metadata.name.as_str() {
                    "" => served.version,
                    group => format!("{group}/{}", served.version),
                };
                if served.freshness == "Stale" {
                    catalog.unreachable.insert(api_version);
                    continue;
                }
                for resource in served.resources {
                    // Helm files the kinds of subresources under their parent's group, as in `apps/v1/Scale`.
                    let names =
                        resource.subresources.iter().chain([&resource]).filter_map(Resource::kind);
                    apis.extend(names.map(|name| format!("{api_version}/{name}")));
                    let Some(name) = resource.kind().map(str::to_owned) else { continue };
                    catalog.kinds.entry(name.clone()).or_default().push(Arc::new(Kind {
                        api_version: api_version.clone(),
                        name,
                        plural: resource.resource,
                        namespaced: resource.scope == "Namespaced",
                    }));
                }
                apis.insert(api_version);
            }
        }
        Self { apis: Arc::new(apis), ..catalog }
    }

    /// The server's version, untouched.
    pub fn kube_version(&self) -> KubeVersion {
        KubeVersion::live(&self.version.git_version, &self.version.major, &self.version.minor)
    }

    /// Every `group/version` and `group/version/Kind`, as a live Helm gives them to templates.
    pub fn apis(&self) -> &Arc<BTreeSet<String>> {
        &self.apis
    }

    /// A kind at exactly this version.
    pub fn kind(&self, api_version: &str, name: &str) -> Option<&Arc<Kind>> {
        self.kinds.get(name)?.iter().find(|kind| kind.api_version == api_version)
    }

    /// A kind at the version that the server prefers.
    pub fn preferred(&self, group: &str, name: &str) -> Option<&Arc<Kind>> {
        self.kinds.get(name)?.iter().find(|kind| kind.group() == group)
    }

    /// Whether a `group/version` or `group/version/Kind` is registered with a server that does not answer. Such an
    /// API is absent from [`Catalog::apis`], but has not been removed.
    pub fn is_unreachable(&self, api: &str) -> bool {
        self.unreachable.iter().any(|dead| {
            api.strip_prefix(dead.as_str())
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    /// Whether some version of the group is unreachable.
    pub fn is_group_unreachable(&self, group: &str) -> bool {
        self.unreachable.iter().any(|dead| group_of(dead) == group)
    }

    /// The group versions that are unreachable.
    pub fn unreachable(&self) -> &BTreeSet<String> {
        &self.unreachable
    }
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    git_version: String,
    major: String,
    minor: String,
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<GroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "kind")]
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupVersion {
    version: String,
    freshness: String,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    scope: String,
    response_kind: Option<Named>,
    subresources: Vec<Resource>,
}

impl Resource {
    fn kind(&self) -> Option<&str> {
        self.response_kind.as_ref().map(|kind| kind.name.as_str()).filter(|name| !name.is_empty())
    }
}

#[cfg(test)]
impl Catalog {
    /// A small cluster in which `metrics.k8s.io/v1beta1` is unreachable.
    pub fn example() -> Self {
        let resource = |plural: &str, kind: &str, scope: &str| serde_json::json!({"resource": plural, "scope": scope, "responseKind": {"kind": kind}});
        let mut deployments = resource("deployments", "Deployment", "Namespaced");
        deployments["subresources"] = serde_json::json!([{"responseKind": {"kind": "Scale"}}]);
        let groups = serde_json::json!([
            {"versions": [{"version": "v1", "resources": [
                resource("configmaps", "ConfigMap", "Namespaced"),
                resource("namespaces", "Namespace", "Cluster"),
            ]}]},
            {"metadata": {"name": "apps"}, "versions": [{"version": "v1", "resources": [deployments]}]},
            {"metadata": {"name": "metrics.k8s.io"}, "versions": [{"version": "v1beta1", "freshness": "Stale"}]},
        ]);
        let version =
            Version { git_version: "v1.34.3+IKS".into(), major: "1".into(), minor: "34".into() };
        Self::new(version, serde_json::from_value::<Vec<Group>>(groups).unwrap().into_iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_versions_kinds_and_subresource_kinds() {
        let apis = [
            "apps/v1",
            "apps/v1/Deployment",
            "apps/v1/Scale",
            "v1",
            "v1/ConfigMap",
            "v1/Namespace",
        ];
        assert!(Catalog::example().apis().iter().eq(apis));
    }

    #[test]
    fn tells_an_unreachable_api_from_a_removed_one() {
        let catalog = Catalog::example();
        assert!(catalog.is_unreachable("metrics.k8s.io/v1beta1/PodMetrics"));
        assert!(!catalog.is_unreachable("metrics.k8s.io/v1beta12"));
        assert!(!catalog.is_unreachable("policy/v1beta1"));
    }
}
