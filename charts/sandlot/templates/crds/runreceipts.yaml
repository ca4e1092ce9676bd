# Made from the models by scripts/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runreceipts.sandlot.dev
  labels:
    app.kubernetes.io/name: sandlot
spec:
  group: sandlot.dev
  scope: Namespaced
  names:
    kind: RunReceipt
    listKind: RunReceiptList
    plural: runreceipts
    singular: runreceipt
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Sandbox
      type: string
      jsonPath: .spec.sandbox
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'The gateway''s record of a run that had an Idempotency-Key. It is internal: do not write one.'
        type: object
        properties:
          spec:
            description: 'The gateway''s record of a run that had an Idempotency-Key. It is internal: do not write
              one.'
            type: object
            required:
            - fingerprint
            - sandbox
            properties:
              fingerprint:
                description: A hash of the request, to tell a retry from another use of the key.
                type: string
              sandbox:
                description: The Sandbox that the run was given.
                type: string
              result:
                description: The stored answer, once the run has ended.
                type: string
              refusal:
                description: The stored answer, if the run could not start.
                type: object
                required:
                - status
                - code
                - detail
                properties:
                  status:
                    description: Its HTTP status.
                    type: integer
                  code:
                    description: Its stable name.
                    type: string
                  detail:
                    description: What happened.
                    type: string
              shared:
                description: 'With `isolation: namespace`, in place of those three.'
                type: object
                properties:
                  attempt:
                    description: How often the request has been sent again. Only the latest attempt starts runs.
                    type: integer
                    default: 0
                  sandboxes:
                    description: Their names, by UID.
                    type: object
                    additionalProperties:
                      type: string
                  reached:
                    description: No run with this index, or a higher one, has started.
                    type: integer
                    default: 0
                  lost:
                    description: The runs that may have started in sandboxes which are gone.
                    type: array
                    items:
                      type: integer
        required:
        - spec
