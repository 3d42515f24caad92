# Not for editors: a release acts as a namespace admin. And never for status, which the operator trusts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hrr-admin
  labels:
    {{- include "hrr.labels" . | nindent 4 }}
    {{- if .Values.rbac.aggregateToAdmin }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [hrr.dev]
    resources: [helmrenderedreleases]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# Not aggregated to `view`, because inline values may hold secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hrr-view
  labels:
    {{- include "hrr.labels" . | nindent 4 }}
rules:
  - apiGroups: [hrr.dev]
    resources: [helmrenderedreleases]
    verbs: [get, list, watch]
