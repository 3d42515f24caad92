//! An object's identity, which does not depend on its API version.

use std::fmt;

use serde_json::Value;

use crate::json::{meta, text};

/// Groups that the API server implements itself, besides those with no dot in their name. Others that end in
/// `.k8s.io`, such as the Gateway API, are made of CRDs.
const BUILT_IN_GROUPS: [&str; 16] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Names one object in a cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// The API group; empty for the core group.
    pub group: String,
    /// The kind.
    pub kind: String,
    /// Empty if the kind is cluster-scoped.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl ObjectId {
    /// The identity of the object with this type and name.
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let group = current_group(api_version, kind).into();
        Self { group, kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    /// The identity of an object whose namespace has been filled in or cleared, as its kind requires.
    pub fn of(object: &Value) -> Self {
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        Self::new(api_version, kind, meta(object, "namespace"), meta(object, "name"))
    }

    /// Whether this is a CustomResourceDefinition.
    pub fn is_crd(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.kind == "CustomResourceDefinition"
    }

    /// Whether deleting it may destroy data that no chart can bring back.
    pub fn holds_data(&self) -> bool {
        self.group.is_empty()
            && matches!(&*self.kind, "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, namespace, name, .. } = self;
        if namespace.is_empty() {
            write!(f, "{kind} {name}")
        } else {
            write!(f, "{kind} {namespace}/{name}")
        }
    }
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The kinds of the old `extensions` group moved, and are the same objects in their new groups.
fn current_group<'a>(api_version: &'a str, kind: &str) -> &'a str {
    match (group_of(api_version), kind) {
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
        ("extensions", "PodSecurityPolicy") => "policy",
        (group, _) => group,
    }
}

pub(crate) fn group_kind(object: &Value) -> (&str, &str) {
    let kind = text(&object["kind"]);
    (current_group(text(&object["apiVersion"]), kind), kind)
}

pub(crate) fn is_built_in(group: &str) -> bool {
    !group.contains('.') || BUILT_IN_GROUPS.contains(&group)
}

pub(crate) fn is_secret(object: &Value) -> bool {
    group_kind(object) == ("", "Secret")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(api_version: &str, kind: &str) -> ObjectId {
        ObjectId::of(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "a"}}),
        )
    }

    #[test]
    fn identity_survives_a_change_of_version_or_a_move_of_group() {
        assert_eq!(
            id("policy/v1beta1", "PodDisruptionBudget"),
            id("policy/v1", "PodDisruptionBudget")
        );
        assert_eq!(id("extensions/v1beta1", "Ingress"), id("networking.k8s.io/v1", "Ingress"));
        assert_ne!(id("v1", "Service"), id("serving.knative.dev/v1", "Service"));
        assert_eq!(id("apps/v1", "Deployment").to_string(), "Deployment a/web");
        assert!(
            id("v1", "Namespace").holds_data()
                && !id("servicebus.azure.com/v1", "Namespace").holds_data()
        );
    }
}
