apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandlot-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sandlot.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  replicas: {{ .Values.operator.replicas | default 2 }}
  {{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "sandlot-operator" }}
  {{- if and $running (not (lookup "coordination.k8s.io/v1" "Lease" .Release.Namespace "sandlot-operator")) }}
  # An operator that takes no Lease must have stopped before one that does begins.
  strategy: {type: Recreate}
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}
  {{- end }}
  selector:
    matchLabels: {{- include "sandlot.selector" "operator" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sandlot.selector" "operator" | nindent 8 }}
      annotations:
        checksum/config: {{ include "sandlot.config" . | sha256sum | quote }}
    spec:
      {{- include "sandlot.pod" (list $ "operator") | nindent 6 }}
      containers:
        - name: operator
          command: [sandlot, operator]
          ports:
            - {name: http, containerPort: 8081}
            - {name: metrics, containerPort: 9090}
          {{- include "sandlot.container" (list $ "operator") | nindent 10 }}
          {{- with (.Values.snapshots | default dict).secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- include "sandlot.probes" . | nindent 10 }}
