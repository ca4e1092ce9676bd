{{/* The file that Sandlot's programs read. YAML reads `cpu: 1` as a number; quantities leave as strings. */}}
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
  {{- if and (not (kindIs "invalid" $template.maxWarm)) (lt (int $template.maxWarm) (int $template.warm)) -}}
    {{- fail (printf "templates.%s.maxWarm must be at least warm." $name) -}}
  {{- end -}}
  {{- $_ := set $templates $name $template -}}
{{- end -}}

{{- $pods := dict
  "imagePullPolicy" .Values.imagePullPolicy
  "imagePullSecrets" (.Values.imagePullSecrets | default list)
  "nodeSelector" (.Values.sandboxes.nodeSelector | default dict)
  "tolerations" (.Values.sandboxes.tolerations | default list) -}}

{{- $proxy := pick .Values.proxy "allowPrivate" "alsoPrivate" -}}
{{- $packages := dict
  "pypiUrl" (.Values.packages.pypi.url | default "")
  "npmUrl" (.Values.packages.npm.url | default "")
  "ca" (.Values.packages.ca | default "") -}}
{{- if and .Values.packages.pypi.secret (not .Values.packages.pypi.url) -}}
  {{- fail "packages.pypi.secret needs packages.pypi.url, or the credentials would go to the public index." -}}
{{- end -}}

{{- dict "version" 1 "namespace" .Release.Namespace "runtimeClassName" .Values.runtimeClassName
  "tenants" $tenants "templates" $templates "pods" $pods "proxy" $proxy "packages" $packages | toPrettyJson -}}
{{- end }}

{{/* toString would write a large number with an exponent. */}}
{{- define "sandlot.quantity" -}}
{{- toJson . | trimAll "\"" -}}
{{- end }}
