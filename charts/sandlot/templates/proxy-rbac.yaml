apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandlot-proxy
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
---
{{ include "sandlot.role" (list $ "proxy" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandlot-key-ring]
    verbs: [get]
{{- range .Values.tenants }}
---
{{ include "sandlot.role" (list $ "proxy" .namespace) }}
rules:
  - apiGroups: [sandlot.dev]
    resources: [sandboxes]
    verbs: [list, watch]
{{- end }}
