apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels:
    {{- include "hello.labels" . | nindent 4 }}
data:
  index.html: {{ printf "<h1>%s</h1><p>Kubernetes %s</p>" (html .Values.greeting) .Capabilities.KubeVersion.Version | quote }}
