{{/* Takes (list $ NAME PATH_OF_THE_VALUES VALUES API_PORT_NAME PREVIEW_PORT_NAME). */}}
{{- define "sandlot.service" -}}
{{- $root := first . -}}
{{- $service := index . 3 -}}
{{- if and (or $service.nodePort $service.previewNodePort) (eq $service.type "ClusterIP") -}}
{{- fail (printf "%[1]s.nodePort or previewNodePort needs %[1]s.type NodePort or LoadBalancer." (index . 2)) -}}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" $root | nindent 4 }}
spec:
  type: {{ $service.type }}
  selector: {{- include "sandlot.selector" "gateway" | nindent 4 }}
  ports:
    - name: {{ index . 4 }}
      port: {{ $service.port }}
      targetPort: {{ index . 4 }}
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
    - name: {{ index . 5 }}
      port: {{ $service.previewPort }}
      targetPort: {{ index . 5 }}
      {{- with $service.previewNodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}

{{/* `helm upgrade --reuse-values` brings no new defaults, so the templates know those that a release may lack. */}}
{{- define "sandlot.tlsService" -}}
{{- merge (dig "tls" "service" dict .Values.gateway | deepCopy) (dict "type" "ClusterIP" "port" 8443 "previewPort" 8453) | toJson -}}
{{- end }}

{{- define "sandlot.previewDomain" -}}
{{- $given := .Values.gateway.previewDomain | default "" | trim -}}
{{- $domain := lower $given | trimPrefix "*" | trimPrefix "." | trimSuffix "." -}}
{{- $isName := regexMatch "^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\\.)+$" (print $domain ".") -}}
{{- if and $given (or (not $isName) (regexMatch "(^|\\.)[0-9]+$" $domain) (gt (len $domain) 189)) -}}
{{- fail "gateway.previewDomain must be a name such as previews.example.org: up to 189 ASCII characters, with no scheme or port, and not an IP address." -}}
{{- end -}}
{{- $domain -}}
{{- end }}

{{/* Where callers of a Service reach previews. A preview domain replaces the host. Takes (list $ VALUES_OF_THE_SERVICE). */}}
{{- define "sandlot.previewUrl" -}}
{{- $values := (first .).Values -}}
{{- $service := last . -}}
{{- $ingress := $values.ingress | default dict -}}
{{- $host := include "sandlot.previewDomain" (first .) | default $ingress.previewHost -}}
{{- if $values.gateway.previewUrl -}}
{{ $values.gateway.previewUrl }}
{{- else if and $ingress.enabled $host -}}
http{{ if or $ingress.previewTlsSecretName $ingress.tlsSecretName }}s{{ end }}://{{ $host }}
{{- else -}}
:{{ ternary $service.previewNodePort 0 (eq $service.type "NodePort") | default $service.previewPort | int }}
{{- end -}}
{{- end }}
