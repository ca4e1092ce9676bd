{{- $service := .Values.gateway.service }}
{{- if and (or $service.nodePort $service.previewNodePort) (eq $service.type "ClusterIP") }}
{{- fail "gateway.service.nodePort or previewNodePort needs gateway.service.type NodePort or LoadBalancer." }}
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
    - name: previews
      port: {{ $service.previewPort }}
      targetPort: previews
      {{- with $service.previewNodePort }}
      nodePort: {{ . }}
      {{- end }}
