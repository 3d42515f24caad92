apiVersion: v1
kind: ServiceAccount
metadata:
  name: hrr
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hrr.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hrr
  labels:
    {{- include "hrr.labels" . | nindent 4 }}
rules:
  # To notice changes to a release's objects, whatever their kind.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  - apiGroups: [hrr.dev]
    resources: [helmrenderedreleases, helmrenderedreleases/status]
    verbs: [get, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Everything done for a release is done as its own identity.
  - apiGroups: [""]
    resources: [users, serviceaccounts]
    verbs: [impersonate]
  # To set up a namespace's default identity.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [hrr-default]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [admin]
    verbs: [bind]
  # To keep its own CRD whole.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [helmrenderedreleases.hrr.dev]
    verbs: [get, update]
  {{- if not .Values.crd.install }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hrr
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hrr.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [hrr-webhook-ca]
    verbs: [get, update]
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: hrr
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "hrr.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: hrr
subjects:
  - kind: ServiceAccount
    name: hrr
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
