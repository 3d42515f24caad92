//! Whether the default identity, which holds the `admin` role in one namespace, could deploy an object.
//!
//! This goes by the role as Kubernetes ships it. A cluster may have added custom kinds to it.

use serde_json::Value;

use crate::{ObjectId, items, teardown::is_custom};

const RBAC: &str = "rbac.authorization.k8s.io";
const READ_VERBS: [&str; 3] = ["get", "list", "watch"];
const WRITE_VERBS: [&str; 5] = ["create", "delete", "deletecollection", "patch", "update"];

/// By group: the resources that `admin` may read and write, and those that it may only read.
const ADMIN: [(&str, &str, &str); 11] = [
    (
        "",
        "configmaps events persistentvolumeclaims pods pods/attach pods/exec pods/portforward pods/proxy \
         replicationcontrollers replicationcontrollers/scale secrets serviceaccounts services services/proxy",
        "bindings endpoints limitranges namespaces namespaces/status persistentvolumeclaims/status pods/log \
         pods/status replicationcontrollers/status resourcequotas resourcequotas/status services/status",
    ),
    (
        "apps",
        "daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale",
        "controllerrevisions daemonsets/status deployments/status replicasets/status statefulsets/status",
    ),
    ("autoscaling", "horizontalpodautoscalers", "horizontalpodautoscalers/status"),
    ("batch", "cronjobs jobs", "cronjobs/status jobs/status"),
    ("coordination.k8s.io", "leases", ""),
    ("discovery.k8s.io", "", "endpointslices"),
    (
        "extensions",
        "daemonsets deployments ingresses networkpolicies replicasets",
        "ingresses/status",
    ),
    ("networking.k8s.io", "ingresses networkpolicies", "ingresses/status"),
    ("policy", "poddisruptionbudgets", "poddisruptionbudgets/status"),
    ("resource.k8s.io", "resourceclaims resourceclaimtemplates", "resourceclaims/status"),
    (RBAC, "rolebindings roles", ""),
];

/// Why `admin` in `namespace` is not enough for this object.
pub fn beyond_admin(object: &Value, namespace: &str) -> Option<String> {
    let id = ObjectId::of(object);
    let what = format!("{} {}", id.kind, id.name);
    if !id.namespace.is_empty() && !namespace.is_empty() && id.namespace != namespace {
        return Some(format!("{what} is in namespace {}", id.namespace));
    }
    if !admin_may("create", &id.group, &plural(&id.kind)) {
        return Some(format!(
            "{what} is {}",
            if is_custom(&id) { "of a custom kind" } else { "closed to `admin`" }
        ));
    }
    let role = &object["roleRef"];
    if role["kind"] == "ClusterRole"
        && !["admin", "edit", "view"].iter().any(|name| role["name"] == *name)
    {
        return Some(format!("{what} binds ClusterRole {}", role["name"].as_str()?));
    }
    if id.group != RBAC {
        return None;
    }
    items(&object["rules"]).iter().find_map(|rule| {
        let words = |key: &'static str| items(&rule[key]).iter().filter_map(Value::as_str);
        let resources = words("apiGroups")
            .flat_map(|group| words("resources").map(move |resource| (group, resource)));
        let mut grants = resources
            .flat_map(|(group, resource)| words("verbs").map(move |verb| (verb, group, resource)));
        let (verb, _, resource) =
            grants.find(|(verb, group, resource)| !admin_may(verb, group, resource))?;
        Some(format!("{what} grants {verb} on {resource}"))
    })
}

/// Whether this is a Role or RoleBinding known only by name, so that there is no telling what it grants.
pub fn is_unread_grant(object: &Value) -> bool {
    ObjectId::of(object).group == RBAC
        && object.get("rules").is_none()
        && object.get("roleRef").is_none()
}

/// Whether `admin` may use this verb on a resource, such as `deployments` or `pods/log`, in its namespace.
pub fn admin_may(verb: &str, group: &str, resource: &str) -> bool {
    let lists = |resources: &str| resources.split_whitespace().any(|listed| listed == resource);
    ADMIN.iter().filter(|(name, ..)| *name == group).any(|(_, writable, readable)| {
        if READ_VERBS.contains(&verb) {
            lists(writable) || lists(readable)
        } else {
            WRITE_VERBS.contains(&verb) && lists(writable)
        }
    })
}

/// A kind's plural. The rule is simple, but right for every kind that `admin` may write.
fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_admin_cannot_deploy_is_named() {
        let rbac = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: x}";
        let cases = [
            ("apiVersion: networking.k8s.io/v1, kind: NetworkPolicy".to_owned(), None),
            (
                "apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: a}".into(),
                None,
            ),
            (
                "apiVersion: v1, kind: Service, metadata: {name: x, namespace: b}".into(),
                Some("Service x is in namespace b"),
            ),
            (
                "apiVersion: e.io/v1, kind: Thing, metadata: {name: x}".into(),
                Some("Thing x is of a custom kind"),
            ),
            (format!("{rbac}, kind: ClusterRole"), Some("ClusterRole x is closed to `admin`")),
            (
                format!("{rbac}, kind: RoleBinding, roleRef: {{kind: ClusterRole, name: view}}"),
                None,
            ),
            (
                format!(
                    "{rbac}, kind: Role, rules: [{{apiGroups: [''], resources: [pods, endpoints], verbs: [get]}}]"
                ),
                None,
            ),
            (
                format!(
                    "{rbac}, kind: Role, rules: [{{apiGroups: [''], resources: [pods, endpoints], verbs: [create]}}]"
                ),
                Some("Role x grants create on endpoints"),
            ),
        ];
        for (fields, expected) in cases {
            assert_eq!(
                beyond_admin(&crate::parse(&format!("{{{fields}}}")).unwrap()[0], "a").as_deref(),
                expected
            );
        }
    }
}
