apiVersion: v1
kind: Service
metadata:
  name: hrr
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "hrr.labels" . | nindent 4 }}
spec:
  selector:
    app.kubernetes.io/name: hrr
  ports:
    - name: webhook
      port: 443
      targetPort: webhook
