{{/* A component's RoleBinding, then its Role up to `rules`. Takes (list $ COMPONENT NAMESPACE). */}}
{{- define "sandlot.role" -}}
{{- $root := first . -}}
{{- $name := printf "sandlot-%s" (index . 1) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ last . | quote }}
  labels: {{- include "sandlot.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ last . | quote }}
  labels: {{- include "sandlot.labels" $root | nindent 4 }}
{{- end }}
