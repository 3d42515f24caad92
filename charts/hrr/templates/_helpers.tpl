{{/* A cluster has one CRD and so one installation: names do not depend on the release's. */}}

{{- define "hrr.labels" -}}
app.kubernetes.io/name: hrr
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The pods of one shard, given its Deployment's name. */}}
{{- define "hrr.selector" -}}
app.kubernetes.io/name: hrr
hrr.dev/deployment: {{ . }}
{{- end }}
