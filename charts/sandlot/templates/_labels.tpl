{{- define "sandlot.labels" -}}
app.kubernetes.io/name: sandlot
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes a component's name. The sandboxes' NetworkPolicies know Sandlot's own pods by these labels. */}}
{{- define "sandlot.selector" -}}
app.kubernetes.io/name: sandlot
app.kubernetes.io/component: {{ . }}
{{- end }}
