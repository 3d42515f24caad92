//! The order in which a release's objects are deleted: nothing goes while something else may need it to finish.

use crate::{ObjectId, id::is_built_in};

/// Whether the object's kind comes from a CRD or an aggregated API.
pub fn is_custom(id: &ObjectId) -> bool {
    !is_built_in(&id.group)
}

/// The wave in which an object is deleted, lowest first.
pub fn wave(id: &ObjectId) -> u8 {
    match (id.group.as_str(), id.kind.as_str()) {
        // The finalizers of custom objects need the controllers and webhooks that later waves delete.
        _ if is_custom(id) => 0,
        // Left without a backend, these would block other requests.
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 1,
        ("apps" | "batch" | "autoscaling", _)
        | ("", "Pod" | "ReplicationController" | "Service")
        | ("networking.k8s.io", "Ingress") => 2,
        ("rbac.authorization.k8s.io", _) | ("", "ServiceAccount") => 4,
        ("", "Namespace") => 5,
        // Configuration, storage and network policies, which pods use until they end.
        _ => 3,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_goes_before_what_needs_it() {
        let waves = [
            ("gateway.networking.k8s.io", "Gateway"),
            ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
            ("apps", "Deployment"),
            ("", "PersistentVolumeClaim"),
            ("rbac.authorization.k8s.io", "RoleBinding"),
            ("", "Namespace"),
        ]
        .map(|(group, kind)| {
            wave(&ObjectId { group: group.into(), kind: kind.into(), ..ObjectId::default() })
        });
        assert_eq!(waves, [0, 1, 2, 3, 4, 5]);
    }
}
