//! The short, flat version of the API, with the names of Argo CD's `source`.
//!
//! The operator never decodes this version: [`crate::conversion`] turns it into the stored one.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::Status;

/// The chart to install and its values.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "hrr.dev",
    version = "v1alpha1",
    kind = "HelmRenderedRelease",
    namespaced,
    shortname = "hrr"
)]
#[kube(status = "Status", derive = "PartialEq")]
#[kube(
    doc = "A Helm chart installed as a real Helm release, in the short form. v1alpha2 has every setting."
)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// The address of a chart repository, of an OCI registry (`oci://...`) or of a Git repository.
    #[serde(rename = "repoURL")]
    pub repo_url: String,

    /// Name of the chart in a chart repository or registry. May be left out if an `oci://` address ends in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,

    /// The chart's folder in a Git repository, in place of `chart`. The root is `.`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,

    /// A chart version or range, or a Git branch, tag or commit. Defaults to the newest stable version or the default
    /// branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_revision: Option<String>,

    /// Name of the Helm release. Defaults to the resource's name. Cannot change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release_name: Option<String>,

    /// Namespace of the release and its records. Defaults to the resource's namespace. Cannot change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_namespace: Option<String>,

    /// A ServiceAccount in the resource's namespace, as which everything for this release is read and written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,

    /// Values as YAML text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<String>,

    /// The Kubernetes version that templates see. Defaults to the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_version: Option<String>,

    /// APIs that templates see besides the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_versions: Option<Vec<String>>,

    /// Leave out the chart's CRDs. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_crds: Option<bool>,

    /// Stop deploying and repairing this release, and leave it running. Defaults to false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,

    /// Carries the settings that only v1alpha2 has, so that an edit through this version keeps them. Leave it as it
    /// is, and use v1alpha2 to change them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::opaque_object")]
    pub extended: Option<serde_json::Value>,
}
