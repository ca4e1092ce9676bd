{{- $ingress := .Values.ingress | default dict }}
{{- if $ingress.enabled }}
{{- if not $ingress.host }}
{{- fail "ingress.enabled needs ingress.host." }}
{{- end }}
{{- if eq $ingress.host ($ingress.previewHost | default "") }}
{{- fail "ingress.previewHost must differ from ingress.host, so that a sandbox's pages never share the API's origin." }}
{{- end }}
{{- $domain := include "sandlot.previewDomain" . }}
{{- if and $domain (hasSuffix (print "." $domain) (print "." $ingress.host)) }}
{{- fail "ingress.host must not be gateway.previewDomain or under it, so that no sandbox's page is a sibling of the API's host." }}
{{- end }}
{{- /* ingress-nginx passes WebSockets on by itself, but would cap uploads at 1 MB, and hold streams back. */}}
{{- $nginx := dict
  "nginx.ingress.kubernetes.io/proxy-body-size" "0"
  "nginx.ingress.kubernetes.io/proxy-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-request-buffering" "off"
  "nginx.ingress.kubernetes.io/proxy-read-timeout" "3660"
  "nginx.ingress.kubernetes.io/proxy-send-timeout" "3660" }}
{{- $routes := list (list $ingress.host "http" $ingress.tlsSecretName) }}
{{- range compact (list $ingress.previewHost (and $domain (print "*." $domain))) }}
{{- $routes = append $routes (list . "previews" ($ingress.previewTlsSecretName | default $ingress.tlsSecretName)) }}
{{- end }}
{{- $tls := list }}
{{- range $route := $routes }}
{{- with last $route }}
{{- $tls = append $tls (dict "hosts" (list (first $route)) "secretName" .) }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: sandlot
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
  annotations: {{ mergeOverwrite $nginx ($ingress.annotations | default dict) | toJson }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $tls }}
  tls: {{ toJson . }}
  {{- end }}
  rules:
    {{- range $routes }}
    - host: {{ first . | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: sandlot-gateway
                port: {name: {{ index . 1 }}}
    {{- end }}
{{- end }}
