apiVersion: v1
kind: Pod
metadata:
  name: sandlot-test
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sandlot.selector" "test" | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # A pod that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  {{- include "sandlot.pod" (list $ "gateway") | nindent 2 }}
  containers:
    - name: doctor
      command:
        - sh
        - -ec
        - |
          SANDLOT_API_KEY=$(sandlot keys create --namespace "$TENANT" --name "helm-test-$POD_UID" --expires 15m)
          trap 'sandlot keys revoke "helm-test-$POD_UID"' EXIT
          trap 'exit 143' TERM
          export SANDLOT_API_KEY
          sandlot doctor --template "$TEMPLATE"
      {{- include "sandlot.container" (list $ "gateway") | nindent 6 }}
        - {name: SANDLOT_URL, value: "http://sandlot-gateway:{{ .Values.gateway.service.port }}"}
        - {name: TENANT, value: {{ (first .Values.tenants).namespace | quote }}}
        {{- $config := include "sandlot.config" . | fromJson }}
        {{- $names := keys ((first $config.tenants).templates | default $config.templates) | sortAlpha }}
        - {name: TEMPLATE, value: {{ has "python" $names | ternary "python" (first $names) | quote }}}
        - name: POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
