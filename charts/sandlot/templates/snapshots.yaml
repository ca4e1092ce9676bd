{{- /* The volume has a pod of its own, so that the operators need not share a node. */}}
{{- with $claim := include "sandlot.snapshotClaim" . }}
{{- $volume := ($.Values.snapshots | default dict).volume | default dict }}
{{- if not $volume.existingClaim }}
{{- include "sandlot.checkShares" (list $ ($volume.size | default "20Gi")) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $claim }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" $ | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ include "sandlot.quantity" ($volume.size | default "20Gi") | quote }}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: sandlot-snapshots
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" $ | nindent 4 }}
spec:
  selector: {{- include "sandlot.selector" "snapshots" | nindent 4 }}
  ports:
    - {name: http, port: 8082, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandlot-snapshots
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sandlot.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "sandlot.selector" "snapshots" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "sandlot.selector" "operator" | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "sandlot.selector" "gateway" | nindent 14 }}
      ports:
        - {protocol: TCP, port: 8082}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandlot-snapshots
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "sandlot.labels" $ | nindent 4 }}
    app.kubernetes.io/component: snapshots
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "sandlot.selector" "snapshots" | nindent 6 }}
  template:
    # Each restart is an outage, so it has no checksum of the config, of which it uses next to nothing.
    metadata:
      labels: {{- include "sandlot.selector" "snapshots" | nindent 8 }}
    spec:
      {{- include "sandlot.pod" (list $ "snapshots") | nindent 6 }}
      containers:
        - name: snapshots
          # The volume's root is not its own, and may hold lost+found.
          command: [sandlot, snapshot-store, /var/lib/sandlot/snapshots]
          ports:
            - {name: http, containerPort: 8082}
          {{- include "sandlot.container" (list $ "snapshots") | nindent 10 }}
          # It listens only once it has read the key ring.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
{{- end }}
