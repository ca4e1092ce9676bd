apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandlot-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
  {{- with .Values.gateway.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
{{ include "sandlot.role" (list $ "gateway" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandlot-key-ring, sandlot-api-keys]
    verbs: [get, update]
{{- range .Values.tenants }}
---
{{ include "sandlot.role" (list $ "gateway" .namespace) }}
rules:
  - apiGroups: [sandlot.dev]
    resources: [sandboxes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [sandlot.dev]
    resources: [sandboxtemplates]
    verbs: [get, list, watch]
  - apiGroups: [sandlot.dev]
    resources: [executions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [sandlot.dev]
    resources: [sandboxsnapshots]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [sandlot.dev]
    resources: [runreceipts]
    verbs: [get, create, update, deletecollection]
  - apiGroups: [""]
    resources: [resourcequotas]
    resourceNames: [sandlot]
    verbs: [get]
{{- end }}
