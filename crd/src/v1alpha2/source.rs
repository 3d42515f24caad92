//! Where a chart comes from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a chart comes from. The schema demands exactly one of `repository`, `oci` and `git`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    /// A chart in an HTTP chart repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepositorySource>,

    /// A chart in an OCI registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oci: Option<OciSource>,

    /// A chart in a Git repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<GitSource>,

    /// A Secret in the resource's namespace with credentials or a CA certificate for the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,

    /// How often a version range or a branch is looked up again, such as `1h`. Defaults to `10m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
}

/// A chart in an HTTP chart repository.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RepositorySource {
    /// The repository's address, as for `helm repo add`.
    pub url: String,

    /// Name of the chart.
    pub chart: String,

    /// A version or a range, such as `1.2.3` or `1.x`. Defaults to the newest stable version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// A chart in an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OciSource {
    /// The chart's address, such as `oci://registry.example.com/charts/console`.
    pub url: String,

    /// Name of the chart, if `url` stops short of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,

    /// A version or a range, such as `1.2.3` or `1.x`. Defaults to the newest stable version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,

    /// The digest of the chart's manifest, as `sha256:...`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,

    /// Speak to the registry without TLS. Defaults to false.
    #[serde(rename = "plainHTTP", skip_serializing_if = "Option::is_none")]
    pub plain_http: Option<bool>,
}

impl OciSource {
    /// The chart's whole address: `url`, and `chart` after it.
    pub fn address(&self) -> String {
        match &self.chart {
            Some(chart) => format!("{}/{chart}", self.url.trim_end_matches('/')),
            None => self.url.clone(),
        }
    }

    /// Whether the registry is spoken to without TLS.
    pub fn plain_http(&self) -> bool {
        self.plain_http.unwrap_or(false)
    }
}

/// A chart in a Git repository.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GitSource {
    /// The repository's HTTP or HTTPS address.
    pub url: String,

    /// A branch, tag or commit. Defaults to the repository's default branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,

    /// The chart's folder. Defaults to the repository's root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// A Secret in the resource's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SecretRef {
    /// Name of the Secret.
    pub name: String,
}
