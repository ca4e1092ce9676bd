apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandlot-gateway
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sandlot.labels" . | nindent 4 }}
    app.kubernetes.io/component: gateway
spec:
  replicas: {{ .Values.gateway.replicas }}
  selector:
    matchLabels: {{- include "sandlot.selector" "gateway" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sandlot.selector" "gateway" | nindent 8 }}
      annotations:
        checksum/config: {{ include "sandlot.config" . | sha256sum | quote }}
    spec:
      {{- include "sandlot.pod" (list $ "gateway") | nindent 6 }}
      containers:
        - name: gateway
          {{- $hasTls := dig "tls" "secretName" "" .Values.gateway }}
          command: [sandlot, gateway, --port, "8080", --preview-port, "8090"]
          args:
            - --preview-url={{ include "sandlot.previewUrl" (list $ .Values.gateway.service) }}
            {{- with include "sandlot.previewDomain" . }}
            - --preview-domain={{ . }}
            {{- end }}
            {{- if $hasTls }}
            - --tls=/etc/sandlot-tls
            - --tls-preview-url={{ include "sandlot.previewUrl" (list $ (include "sandlot.tlsService" . | fromJson)) }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: previews, containerPort: 8090}
            - {name: metrics, containerPort: 9090}
            {{- if $hasTls }}
            - {name: https, containerPort: 8443}
            - {name: previews-https, containerPort: 8453}
            {{- end }}
          {{- include "sandlot.container" (list $ "gateway") | nindent 10 }}
          {{- with (.Values.snapshots | default dict).secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- include "sandlot.probes" . | nindent 10 }}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 15
          lifecycle:
            # Keep serving until the nodes have stopped sending new connections here.
            preStop:
              exec: {command: [sleep, "2"]}
