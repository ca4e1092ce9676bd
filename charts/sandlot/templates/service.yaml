{{- $service := .Values.gateway.service }}
{{- if and $service.nodePort (eq $service.type "ClusterIP") }}
{{- fail "gateway.service.nodePort needs gateway.service.type NodePort or LoadBalancer." }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: sandlot-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" . | nindent 4 }}
spec:
  type: {{ $service.type }}
  selector: {{- include "sandlot.selector" "gateway" | nindent 4 }}
  ports:
    - name: http
      port: {{ $service.port }}
      targetPort: http
      {{- with $service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
