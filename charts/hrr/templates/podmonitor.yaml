{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: hrr
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "hrr.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: hrr
  podMetricsEndpoints:
    - port: metrics
{{- end }}
