{{/* The name of the claim that holds snapshots, or nothing if the release has no such volume. */}}
{{- define "sandlot.snapshotClaim" -}}
{{- $snapshots := .Values.snapshots | default dict -}}
{{- $volume := $snapshots.volume | default dict -}}
{{- $wanted := $volume.enabled -}}
{{- if $snapshots.url -}}
  {{- if $wanted -}}
    {{- fail "snapshots.url and snapshots.volume.enabled are both set. Snapshots are kept in one place." -}}
  {{- end -}}
{{- else if kindIs "invalid" $wanted -}}
  {{- /* A claim that nothing can bind would keep `helm upgrade --wait` waiting. */ -}}
  {{- $wanted = or $volume.storageClassName $volume.existingClaim -}}
  {{- if not $wanted -}}
    {{- $wanted = lookup "v1" "PersistentVolumeClaim" .Release.Namespace "sandlot-snapshots" -}}
  {{- end -}}
  {{- if not $wanted -}}
    {{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
      {{- if eq (dig "metadata" "annotations" "storageclass.kubernetes.io/is-default-class" "" .) "true" -}}
        {{- $wanted = true -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $wanted -}}
{{ $volume.existingClaim | default "sandlot-snapshots" }}
{{- end -}}
{{- end }}

{{/* The `snapshots` of the file that Sandlot's programs read, as JSON. */}}
{{- define "sandlot.snapshotsConfig" -}}
{{- $snapshots := .Values.snapshots | default dict -}}
{{- range $key := list "endpoint" "region" "secret" -}}
  {{- if and (get $snapshots $key) (not $snapshots.url) -}}
    {{- fail (printf "snapshots.%s needs snapshots.url." $key) -}}
  {{- end -}}
{{- end -}}
{{- if and $snapshots.region (hasPrefix "gs://" $snapshots.url) -}}
  {{- fail "snapshots.region is only for s3://. A gs:// bucket needs none." -}}
{{- end -}}
{{- dict "url" ($snapshots.url | default "") "endpoint" ($snapshots.endpoint | default "")
  "region" ($snapshots.region | default "") "volume" (include "sandlot.snapshotClaim" . | empty | not) | toJson -}}
{{- end }}

{{/* Refuses shares that do not fit a volume. The operator keeps a tenth of it for planned stops. Takes (list $ SIZE). */}}
{{- define "sandlot.checkShares" -}}
{{- $values := (first .).Values -}}
{{- $left := include "sandlot.bytes" (last .) | float64 | mulf 0.9 -}}
{{- $needed := 0.0 -}}
{{- range $values.tenants -}}
  {{- $share := (.limits).snapshotStorage | default ($values.defaultLimits).snapshotStorage | default "1Mi" -}}
  {{- $needed = include "sandlot.bytes" $share | addf $needed -}}
{{- end -}}
{{- if and (gt (len $values.tenants) 1) (gt $needed $left) -}}
  {{- fail (printf "The tenants' snapshotStorage limits must fit in 90%% of snapshots.volume.size (%s), and leave room for the tenants that have none. Lower them, or enlarge the volume." (include "sandlot.quantity" (last .))) -}}
{{- end -}}
{{- end }}

{{/* The number of bytes in a quantity. */}}
{{- define "sandlot.bytes" -}}
{{- $text := include "sandlot.quantity" . -}}
{{- $bytes := regexFind "^[0-9.]+" $text | float64 -}}
{{- $unit := regexFind "[A-Za-z]*$" $text -}}
{{- range until (get (dict "k" 1 "K" 1 "M" 2 "G" 3 "T" 4 "P" 5 "E" 6) (trimSuffix "i" $unit) | int) -}}
  {{- $bytes = hasSuffix "i" $unit | ternary 1024 1000 | mulf $bytes -}}
{{- end -}}
{{- printf "%.0f" $bytes -}}
{{- end }}
