//! The CustomResourceDefinition, and how an installed one compares with it.
//!
//! CRDs are handled as JSON, so that whatever a newer API server or operator put in one is kept.

mod compare;

use serde_json::{Value, json};

pub use self::compare::{missing_fields, upgrade};
use crate::{CRD_NAME, GROUP, KIND, schema};

/// The annotation that names the version of hrr that a CRD came from.
const VERSION_ANNOTATION: &str = "hrr.dev/version";

/// The path at which the conversion webhook is served.
pub const WEBHOOK_PATH: &str = "/convert";

/// The CRD without `spec.conversion`, which depends on where the operator runs.
pub fn crd() -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": CRD_NAME,
            "annotations": {
                VERSION_ANNOTATION: env!("CARGO_PKG_VERSION"),
                // Deleting the CRD deletes every resource, so neither Helm nor Argo CD may prune it.
                "helm.sh/resource-policy": "keep",
                "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            },
        },
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": KIND,
                "listKind": format!("{KIND}List"),
                "plural": "helmrenderedreleases",
                "singular": "helmrenderedrelease",
                "shortNames": ["hrr"],
            },
            "versions": [version("v1alpha1", false, schema::v1alpha1()), version("v1alpha2", true, schema::v1alpha2())],
        },
    })
}

fn version(name: &str, storage: bool, schema: Value) -> Value {
    let ready = |field| format!(r#".status.conditions[?(@.type=="Ready")].{field}"#);
    json!({
        "name": name,
        "served": true,
        "storage": storage,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": "Chart", "type": "string", "jsonPath": ".status.chart.name"},
            {"name": "Version", "type": "string", "jsonPath": ".status.chart.version"},
            {"name": "Revision", "type": "integer", "jsonPath": ".status.revision"},
            {"name": "Ready", "type": "string", "jsonPath": ready("status")},
            {"name": "Reason", "type": "string", "jsonPath": ready("reason"), "priority": 1},
            {"name": "Message", "type": "string", "jsonPath": ready("message")},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    })
}

/// Where the API server finds the conversion webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Webhook {
    /// Port 443 of a Service.
    Service {
        /// The Service's namespace.
        namespace: String,
        /// The Service's name.
        name: String,
    },
    /// A base URL, for an operator outside the cluster.
    Url(String),
}

impl Webhook {
    /// The CRD's `spec.conversion`. It has no `caBundle`: that is the operator's to add, and no manifest's to reset.
    pub fn conversion(&self) -> Value {
        let client = match self {
            Self::Service { namespace, name } => {
                json!({"service": {"namespace": namespace, "name": name, "path": WEBHOOK_PATH, "port": 443}})
            }
            Self::Url(base) => {
                json!({"url": format!("{}{WEBHOOK_PATH}", base.trim_end_matches('/'))})
            }
        };
        json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}})
    }
}
