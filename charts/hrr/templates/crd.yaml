{{- if .Values.crd.install }}
{{- /* files/crd.yaml is the output of `hrr crd`, which ends inside `spec`. The operator adds the caBundle. */ -}}
{{ .Files.Get "files/crd.yaml" | trim }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service:
          namespace: {{ .Release.Namespace | quote }}
          name: hrr
          path: /convert
          port: 443
{{- end }}
