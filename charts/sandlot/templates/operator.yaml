apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandlot-operator
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sandlot.labels" . | nindent 4 }}
    app.kubernetes.io/component: operator
spec:
  # Two operators must never act at once, not even during an upgrade.
  replicas: 1
  strategy: {type: Recreate}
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
          {{- include "sandlot.container" (list $ "operator") | nindent 10 }}
          {{- include "sandlot.probes" . | nindent 10 }}
