{{- define "golden.token" -}}
{{ randAlphaNum 12 }}
{{- end }}
