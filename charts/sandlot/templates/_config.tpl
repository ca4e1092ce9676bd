{{/* The file that the operator and the gateway read. YAML reads `cpu: 1` as a number; quantities leave as strings. */}}
{{- define "sandlot.config" -}}
{{- $tenants := list -}}
{{- range .Values.tenants -}}
  {{- $quota := dict -}}
  {{- range $source := list $.Values.defaultQuota .quota -}}
    {{- range $key, $amount := $source -}}
      {{- $_ := set $quota $key (include "sandlot.quantity" $amount) -}}
    {{- end -}}
  {{- end -}}
  {{- $tenants = append $tenants (dict "namespace" .namespace "quota" $quota) -}}
{{- end -}}

{{- $templates := dict -}}
{{- range $name, $given := .Values.templates -}}
  {{- $template := deepCopy $given -}}
  {{- $_ := set $template "image" (include "sandlot.image" (list $ $given.image)) -}}
  {{- range $amounts := list $template.resources $template.requests -}}
    {{- range $key, $amount := omit ($amounts | default dict) "processes" -}}
      {{- $_ := set $amounts $key (include "sandlot.quantity" $amount) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $templates $name $template -}}
{{- end -}}

{{- $pods := dict
  "imagePullPolicy" .Values.imagePullPolicy
  "imagePullSecrets" (.Values.imagePullSecrets | default list)
  "nodeSelector" (.Values.sandboxes.nodeSelector | default dict)
  "tolerations" (.Values.sandboxes.tolerations | default list) -}}

{{- dict "version" 1 "namespace" .Release.Namespace "runtimeClassName" .Values.runtimeClassName
  "tenants" $tenants "templates" $templates "pods" $pods | toPrettyJson -}}
{{- end }}

{{/* toString would write a large number with an exponent. */}}
{{- define "sandlot.quantity" -}}
{{- toJson . | trimAll "\"" -}}
{{- end }}
