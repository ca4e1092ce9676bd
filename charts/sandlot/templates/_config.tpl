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
  {{- $limits := mergeOverwrite (dict) ($.Values.defaultLimits | default dict) (.limits | default dict) -}}
  {{- $tenant := dict "namespace" .namespace "quota" $quota "limits" $limits -}}
  {{- if hasKey . "templates" -}}
    {{- $_ := set $tenant "templates" (include "sandlot.tenantTemplates" (list $ .) | fromJson) -}}
  {{- end -}}
  {{- $tenants = append $tenants $tenant -}}
{{- end -}}

{{- $templates := dict -}}
{{- range $name, $given := .Values.templates -}}
  {{- /* Helm drops a null only where it meets a default, and with --reuse-values that default is already gone. */ -}}
  {{- if $given -}}
    {{- $_ := set $templates $name (include "sandlot.template" (list $ $name $given) | fromJson) -}}
  {{- end -}}
{{- end -}}

{{- $nameLabel := .Values.sandboxes.nameLabel -}}
{{- $pods := dict
  "checkImage" (include "sandlot.image" (list $ .Values.image))
  "nameLabel" (kindIs "bool" $nameLabel | ternary $nameLabel (not (.Capabilities.APIVersions.Has "cilium.io/v2")))
  "graceSeconds" (.Values.sandboxes.graceSeconds | default 60)
  "imagePullPolicy" .Values.imagePullPolicy
  "imagePullSecrets" (.Values.imagePullSecrets | default list)
  "nodeSelector" (.Values.sandboxes.nodeSelector | default dict)
  "tolerations" (.Values.sandboxes.tolerations | default list) -}}

{{- $proxy := pick .Values.proxy "allowPrivate" "alsoPrivate" "ca" -}}
{{- $packages := dict
  "pypiUrl" (.Values.packages.pypi.url | default "")
  "npmUrl" (.Values.packages.npm.url | default "")
  "aptUrls" ((.Values.packages.apt).urls | default dict)
  "ca" (.Values.packages.ca | default "") -}}
{{- /* The schema's message for a pattern would print the key. */ -}}
{{- range $name, $pem := dict "proxy.ca" ($proxy.ca | default "") "packages.ca" $packages.ca -}}
  {{- if contains "PRIVATE KEY-----" $pem -}}
    {{- fail (printf "%s has a private key, which would be stored in a ConfigMap. Give only the certificates." $name) -}}
  {{- else if and $pem (not (contains "-----BEGIN CERTIFICATE-----" $pem)) -}}
    {{- fail (printf "%[1]s must be certificates in PEM form. To read them from a file, use --set-file %[1]s=FILE." $name) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.packages.pypi.secret (not .Values.packages.pypi.url) -}}
  {{- fail "packages.pypi.secret needs packages.pypi.url, or the credentials would go to the public index." -}}
{{- end -}}

{{- dict "version" 1 "namespace" .Release.Namespace "runtimeClassName" .Values.runtimeClassName
  "tenants" $tenants "templates" $templates "pods" $pods "proxy" $proxy "packages" $packages
  "snapshots" (include "sandlot.snapshotsConfig" . | fromJson)
  "allowUnenforcedNetworkPolicy" (.Values.allowUnenforcedNetworkPolicy | default false)
  "drainSeconds" (include "sandlot.drainSeconds" . | int)
  "maxConnections" (.Values.gateway.maxConnections | default 10000) | toPrettyJson -}}
{{- end }}

{{/* A tenant lists the names of the chart's templates, or maps names to what differs. Takes (list $ TENANT). */}}
{{- define "sandlot.tenantTemplates" -}}
{{- $root := first . -}}
{{- $tenant := last . -}}
{{- $templates := dict -}}
{{- range $key, $entry := $tenant.templates -}}
  {{- $name := ternary $entry $key (kindIs "string" $entry) -}}
  {{- $own := ternary (dict) ($entry | default dict) (kindIs "string" $entry) -}}
  {{- $merged := mergeOverwrite (get $root.Values.templates $name | default dict | deepCopy) (deepCopy $own) -}}
  {{- if not (dig "image" "repository" "" $merged) -}}
    {{- fail (printf "tenants: %q has the template %q, which is not in `templates` and has no image." $tenant.namespace $name) -}}
  {{- end -}}
  {{- $_ := set $templates $name (include "sandlot.template" (list $root $name $merged) | fromJson) -}}
{{- end -}}
{{- toJson $templates -}}
{{- end }}

{{/* A SandboxTemplate's spec, as JSON. Takes (list $ NAME VALUES). */}}
{{- define "sandlot.template" -}}
{{- $template := deepCopy (last .) -}}
{{- $_ := set $template "image" (include "sandlot.image" (list (first .) $template.image)) -}}
{{- range $amounts := list $template.resources $template.requests -}}
  {{- range $key, $amount := omit ($amounts | default dict) "processes" -}}
    {{- $_ := set $amounts $key (include "sandlot.quantity" $amount) -}}
  {{- end -}}
{{- end -}}
{{- if and (not (kindIs "invalid" $template.maxWarm)) (lt (int $template.maxWarm) (int $template.warm)) -}}
  {{- fail (printf "templates.%s.maxWarm must be at least warm." (index . 1)) -}}
{{- end -}}
{{- toJson $template -}}
{{- end }}

{{- define "sandlot.drainSeconds" -}}
{{- hasKey .Values "drainSeconds" | ternary .Values.drainSeconds 20 | int -}}
{{- end }}

{{/* toString would write a large number with an exponent. */}}
{{- define "sandlot.quantity" -}}
{{- toJson . | trimAll "\"" -}}
{{- end }}
