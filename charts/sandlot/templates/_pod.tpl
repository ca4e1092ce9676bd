{{/* Takes (list $ IMAGE). */}}
{{- define "sandlot.image" -}}
{{- $image := last . -}}
{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- end }}

{{/* A component's `resources`, `nodeSelector` and `tolerations`, as JSON. Takes (list $ COMPONENT). */}}
{{- define "sandlot.component" -}}
{{- $values := (first .).Values -}}
{{- if eq (last .) "snapshots" -}}
  {{- $usual := dict "requests" (dict "cpu" "10m" "memory" "128Mi") "limits" (dict "memory" "512Mi") -}}
  {{- $resources := (($values.snapshots | default dict).volume | default dict).resources | default $usual -}}
  {{- set (pick $values.operator "nodeSelector" "tolerations") "resources" $resources | toJson -}}
{{- else -}}
  {{- get $values (last .) | toJson -}}
{{- end -}}
{{- end }}

{{/* What every pod of the control plane has in its spec. Takes (list $ COMPONENT). */}}
{{- define "sandlot.pod" -}}
{{- $values := (first .).Values -}}
{{- $component := include "sandlot.component" . | fromJson -}}
serviceAccountName: sandlot-{{ last . }}
# Service links would add SANDLOT_GATEWAY_* variables among Sandlot's own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  {{- if eq (last .) "snapshots" }}
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $component.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $component.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
terminationGracePeriodSeconds: {{ include "sandlot.drainSeconds" (first .) | add 10 }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "sandlot.selector" (last .) | nindent 8 }}
volumes:
  - name: config
    configMap: {name: sandlot-config}
  - name: tmp
    emptyDir: {}
  {{- with and (eq (last .) "gateway") (dig "tls" "secretName" "" $values.gateway) }}
  - name: tls
    secret: {secretName: {{ quote . }}}
  {{- end }}
  {{- if eq (last .) "snapshots" }}
  - name: snapshots
    persistentVolumeClaim: {claimName: {{ include "sandlot.snapshotClaim" (first .) | quote }}}
  {{- end }}
{{- end }}

{{/* What each of its containers has. It ends with `env`, so that a caller can add to it. Takes (list $ COMPONENT). */}}
{{- define "sandlot.container" -}}
{{- $root := first . -}}
{{- $hasTls := and (eq (last .) "gateway") (dig "tls" "secretName" "" $root.Values.gateway) -}}
image: {{ include "sandlot.image" (list $root $root.Values.image) | quote }}
imagePullPolicy: {{ $root.Values.imagePullPolicy }}
resources: {{ (include "sandlot.component" . | fromJson).resources | default dict | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: config, mountPath: /etc/sandlot, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if $hasTls }}
  - {name: tls, mountPath: /etc/sandlot-tls, readOnly: true}
  {{- end }}
  {{- if eq (last .) "snapshots" }}
  - {name: snapshots, mountPath: /var/lib/sandlot}
  {{- end }}
env:
  - {name: SANDLOT_CONFIG, value: /etc/sandlot/config.json}
{{- end }}

{{/* Sandboxes can keep every core of a node busy, and a restart would only add to the load, so these wait long. */}}
{{- define "sandlot.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 180
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 20
  timeoutSeconds: 15
  failureThreshold: 6
{{- end }}
