# An account for charts that stay in their namespace but grant a little more than `admin` holds, as vcluster does.
#
#   kubectl apply -n NAMESPACE -f deploy/examples/deployer.yaml
#
# Then set `serviceAccountName: deployer`. Everyone who can run a pod in the namespace can use the account too.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer-admin
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects:
  - {kind: ServiceAccount, name: deployer}
---
# An account can only grant what it holds. Add here what a `Forbidden` condition names.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deployer
rules:
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}
subjects:
  - {kind: ServiceAccount, name: deployer}
