apiVersion: v1
kind: ConfigMap
metadata:
  name: sandlot-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
data:
  config.json: | {{- include "sandlot.config" . | nindent 4 }}
