//! What templates can learn about the cluster through `.Capabilities`.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Error;

/// The group versions that `helm template` assumes, in its order.
const OFFLINE_APIS: &str = "v1 \
    admissionregistration.k8s.io/v1,v1alpha1,v1beta1 internal.apiserver.k8s.io/v1alpha1 apps/v1,v1beta1,v1beta2 \
    authentication.k8s.io/v1,v1alpha1,v1beta1 authorization.k8s.io/v1,v1beta1 autoscaling/v1,v2 batch/v1,v1beta1 \
    certificates.k8s.io/v1,v1beta1,v1alpha1 coordination.k8s.io/v1alpha2,v1beta1,v1 discovery.k8s.io/v1,v1beta1 \
    events.k8s.io/v1,v1beta1 extensions/v1beta1 flowcontrol.apiserver.k8s.io/v1,v1beta1,v1beta2,v1beta3 \
    networking.k8s.io/v1,v1beta1 node.k8s.io/v1,v1alpha1,v1beta1 policy/v1,v1beta1 \
    rbac.authorization.k8s.io/v1,v1beta1,v1alpha1 resource.k8s.io/v1,v1beta2,v1beta1,v1alpha3 \
    scheduling.k8s.io/v1alpha2,v1beta1,v1 storage.k8s.io/v1beta1,v1,v1alpha1 storagemigration.k8s.io/v1beta1 \
    apiextensions.k8s.io/v1beta1,v1";

/// The cluster's version and APIs. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Capabilities {
    kube_version: KubeVersion,
    served: Arc<BTreeSet<String>>,
    /// Listed after `served`, in the order given and with any repeats, as Helm does.
    extra: Arc<Vec<String>>,
}

impl Capabilities {
    /// A cluster that serves these `group/version` and `group/version/Kind` names.
    pub fn new(kube_version: KubeVersion, api_versions: Arc<BTreeSet<String>>) -> Self {
        Self { kube_version, served: api_versions, extra: Arc::default() }
    }

    /// What `helm template` assumes when it has no cluster to ask.
    pub fn offline(kube_version: KubeVersion) -> Self {
        let apis = OFFLINE_APIS.split(' ').flat_map(|entry| {
            let (group, versions) = entry.split_at(entry.find('/').map_or(0, |slash| slash + 1));
            versions.split(',').map(move |version| [group, version].concat())
        });
        Self::new(kube_version, Arc::default()).with_extra(apis)
    }

    /// Adds APIs, as `--api-versions` does.
    #[must_use]
    pub fn with_extra(mut self, api_versions: impl IntoIterator<Item = String>) -> Self {
        Arc::make_mut(&mut self.extra).extend(api_versions);
        self
    }

    /// The cluster's version.
    pub fn kube_version(&self) -> &KubeVersion {
        &self.kube_version
    }

    /// The answer to `.Capabilities.APIVersions.Has`.
    pub fn has(&self, api: &str) -> bool {
        self.served.contains(api) || self.extra.iter().any(|extra| extra == api)
    }

    /// Every API, in the order that templates see.
    pub fn api_versions(&self) -> impl Iterator<Item = &str> {
        self.served.iter().chain(self.extra.iter()).map(String::as_str)
    }
}

/// A Kubernetes version, in the forms that templates can read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeVersion {
    /// `Version` and `GitVersion`: the whole text, with any vendor suffix.
    pub version: String,
    /// What `{{ .Capabilities.KubeVersion }}` prints in place of `version`. Empty for a live cluster.
    pub normalized: String,
    /// `Major`.
    pub major: String,
    /// `Minor`, which a live cluster may give as `29+`.
    pub minor: String,
}

impl KubeVersion {
    /// The version as an API server reports it, untouched.
    pub fn live(git_version: &str, major: &str, minor: &str) -> Self {
        Self {
            version: git_version.into(),
            normalized: String::new(),
            major: major.into(),
            minor: minor.into(),
        }
    }

    /// Reads a version as `--kube-version` does: two or more numbers, then any suffix.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let numbers =
            leading_numbers(text).ok_or_else(|| Error::InvalidKubeVersion(text.into()))?;
        Ok(Self {
            version: format!("v{}", text.strip_prefix('v').unwrap_or(text)),
            normalized: format!("v{}", numbers.join(".")),
            major: numbers[0].clone(),
            minor: numbers[1].clone(),
        })
    }

    /// The version with no vendor suffix, which a semver range would take for a pre-release.
    pub(crate) fn without_suffix(&self) -> String {
        leading_numbers(&self.version)
            .map_or_else(|| self.version.clone(), |numbers| numbers.join("."))
    }
}

/// The version that Helm 4.2.0 assumes when it has no cluster to ask.
impl Default for KubeVersion {
    fn default() -> Self {
        Self { normalized: "v1.36.0".into(), ..Self::live("v1.36.0", "1", "36") }
    }
}

/// The two or more dotted numbers that a version starts with.
fn leading_numbers(text: &str) -> Option<Vec<String>> {
    let text = text.trim_start();
    let text = text.strip_prefix('v').unwrap_or(text);
    let dotted = text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
    let parts = dotted.split('.').take_while(|part| !part.is_empty());
    let numbers: Vec<_> =
        parts.map(|part| Some(part.parse::<u64>().ok()?.to_string())).collect::<Option<_>>()?;
    (numbers.len() >= 2 && dotted.starts_with(&format!("{}.", numbers[0]))).then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendor_suffix_is_kept_for_templates_and_cut_for_ranges() {
        let version = KubeVersion::parse("1.30.11+IKS").unwrap();
        assert_eq!(
            (&*version.version, &*version.normalized, &*version.minor),
            ("v1.30.11+IKS", "v1.30.11", "30")
        );
        assert_eq!(KubeVersion::live("v1.34.3-eks-036c24b", "1", "34+").without_suffix(), "1.34.3");
    }

    #[test]
    fn a_version_needs_two_numbers() {
        for text in ["", "1", "v1.", "one.two", "01.2", "1.99999999999999999999"] {
            assert!(KubeVersion::parse(text).is_err(), "{text}");
        }
    }
}
