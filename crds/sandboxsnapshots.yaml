# Made from the models by scripts/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxsnapshots.sandlot.dev
  labels:
    app.kubernetes.io/name: sandlot
spec:
  group: sandlot.dev
  scope: Namespaced
  names:
    kind: SandboxSnapshot
    listKind: SandboxSnapshotList
    plural: sandboxsnapshots
    singular: sandboxsnapshot
    categories:
    - sandlot
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Sandbox
      type: string
      jsonPath: .spec.sandbox
    - name: Template
      type: string
      jsonPath: .status.origin.template
    - name: Image
      type: string
      jsonPath: .status.origin.image
    - name: Bytes
      type: integer
      jsonPath: .status.snapshot.size
    - name: Root
      type: boolean
      jsonPath: .status.origin.root
      priority: 1
    - name: Taken
      type: date
      jsonPath: .status.takenAt
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A sandbox's files under a name, which outlives it. An edit of any field but ttlSeconds takes
          it again, and the older content stays until the new one is stored.
        type: object
        properties:
          spec:
            description: A sandbox's files under a name, which outlives it. An edit of any field but ttlSeconds
              takes it again, and the older content stays until the new one is stored.
            type: object
            required:
            - sandbox
            properties:
              ttlSeconds:
                description: Delete it this long after it was taken. By default it stays until it is deleted.
                type: integer
                minimum: 1
                maximum: 315360000
              env:
                description: Environment variables for the sandboxes that start from it, on top of its source's.
                type: object
                maxProperties: 256
                additionalProperties:
                  x-kubernetes-int-or-string: true
              workdir:
                description: The folder that their commands start in. The default is its source's.
                type: string
                minLength: 1
                maxLength: 4096
              revision:
                description: A label for its content, such as a hash of the inputs of a build.
                type: string
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                maxLength: 64
              sandbox:
                description: The Sandbox to take it of, running or paused.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
              requestId:
                description: Any text. Change it to take the snapshot again when nothing else has changed. The gateway
                  sets it.
                type: string
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                maxLength: 64
          status:
            description: What is stored.
            type: object
            properties:
              conditions:
                description: Why it is as it is.
                type: array
                items:
                  description: One fact about a resource, with its reason.
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  properties:
                    type:
                      description: What the fact is about.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      type: integer
              phase:
                description: Pending, Ready or Failed. Once it is Ready it stays so, even if it cannot be taken
                  again.
                type: string
              snapshot:
                description: Its files.
                type: object
                required:
                - name
                - version
                - size
                - sha256
                properties:
                  name:
                    description: The object's name. If it ends in .enc1 the object is encrypted, and the name has
                      its key's fingerprint.
                    type: string
                  version:
                    description: 'Of its format: 1 is /workspace, 2 is the changes to a whole file system, and 3
                      is /workspace and /home.'
                    type: integer
                  size:
                    description: In bytes, compressed and not yet encrypted.
                    type: integer
                  sha256:
                    description: Of those bytes.
                    type: string
                  isOwn:
                    description: False if it came from another sandbox.
                    type: boolean
              origin:
                description: What they belong on, and the settings that a sandbox gets with them.
                type: object
                properties:
                  template:
                    description: The SandboxTemplate.
                    type: string
                  templateImage:
                    description: 'With `root` and no `image`: the template''s image at the first start. A later
                      one is not used.'
                    type: string
                  image:
                    description: As it was named.
                    type: string
                  imageDigest:
                    description: What that name stood for at the first start. Later starts use this.
                    type: string
                  root:
                    description: Whether it runs as user 0.
                    type: boolean
                  user:
                    description: The account that its commands run as.
                    type: string
                  env:
                    description: A snapshot's variables. Those of `secrets` and `env` go on top.
                    type: object
                    additionalProperties:
                      type: string
                  workdir:
                    description: The folder that commands start in.
                    type: string
              appliedSpec:
                description: The spec with which they were taken, as JSON.
                type: string
              takenAt:
                description: When they were taken.
                type: string
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
          message: metadata.name is 1 to 63 lowercase letters, digits and hyphens
    subresources:
      status: {}
