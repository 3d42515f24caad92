# An account for charts with CRDs, cluster roles or another target namespace. Put their resources in `platform`, with
# `serviceAccountName: deployer` and a `targetNamespace`.
#
# Everyone who can create a pod or a HelmRenderedRelease in `platform` is a cluster administrator.
apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: platform
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: platform-deployer
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: deployer, namespace: platform}
