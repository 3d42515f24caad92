{{- if .Values.rich }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ randAlphaNum 20 | quote }}
  tokens: "{{ range until 2 }}{{ include "golden.token" $ }} {{ end }}"
  id: {{ uuidv4 }}
  day: {{ now | date "2006-01-02" | quote }}
  existed: "{{ not (empty (lookup "v1" "Secret" .Release.Namespace .Release.Name)) }}"
  shared: {{ lookup "v1" "ConfigMap" .Release.Namespace "settings" | dig "data" "size" "" | quote }}
  cluster: "{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "example.com/v1" }}"
{{- end }}
