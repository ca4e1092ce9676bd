{{- /* Sandlot fills these. Helm leaves alone a field that no revision sets, so the data outlasts upgrade and rollback. */}}
{{- range list "sandlot-key-ring" "sandlot-api-keys" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" $ | nindent 4 }}
type: Opaque
{{- end }}
