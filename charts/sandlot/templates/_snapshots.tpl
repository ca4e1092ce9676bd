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
