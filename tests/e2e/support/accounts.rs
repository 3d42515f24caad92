//! ServiceAccounts for `spec.serviceAccountName`.

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

impl Test {
    /// Makes an account that may do anything anywhere, and returns its name.
    #[track_caller]
    pub fn deployer(&self) -> &'static str {
        self.account("deployer", "ClusterRoleBinding", "cluster-admin");
        "deployer"
    }

    /// Makes an account if need be, and binds a ClusterRole to it with a `RoleBinding` or a `ClusterRoleBinding`.
    /// Returns when the binding is in force.
    #[track_caller]
    pub fn account(&self, name: &str, binding_kind: &str, cluster_role: &str) {
        let binding = format!("{}-{name}-{cluster_role}", self.ns);
        self.apply(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}),
        );
        self.apply(json!({
            "apiVersion": RBAC,
            "kind": binding_kind,
            "metadata": {"name": binding},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": cluster_role},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.ns, "name": name}],
        }));

        // The authorizer learns of bindings through a watch, so ask it about one thing that the role allows.
        let role = self.get("ClusterRole", cluster_role);
        let rule = &role["rules"][0];
        let action = json!({
            "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
            "resource": rule["resources"][0], "name": rule["resourceNames"][0],
        });
        eventually(|| {
            ensure!(self.may(name, action.clone())?, "{binding} is not in force");
            Ok(())
        });
    }

    /// Whether an account may do, in the test's namespace, what these `resourceAttributes` describe.
    pub fn may(&self, account: &str, mut action: Value) -> anyhow::Result<bool> {
        action["namespace"] = json!(self.ns);
        let user = format!("system:serviceaccount:{}:{account}", self.ns);
        let review = json!({"spec": {"user": user, "resourceAttributes": action}});
        let answer =
            self.api().post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)?;
        Ok(answer.success()?["status"]["allowed"] == true)
    }
}
