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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandlot-proxy
  labels: {{- include "sandlot.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sandlot-proxy}
subjects:
  - {kind: ServiceAccount, name: sandlot-proxy, namespace: {{ .Release.Namespace | quote }}}
---
# It reads the cluster's own ranges, in order to refuse them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandlot-proxy
  labels: {{- include "sandlot.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
{{- range .Values.tenants }}
---
{{ include "sandlot.role" (list $ "proxy" .namespace) }}
rules:
  - apiGroups: [sandlot.dev]
    resources: [sandboxes]
    verbs: [list, watch]
  # It reads those that a Sandbox's status lists in `credentials`.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
{{- end }}
