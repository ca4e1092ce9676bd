# Made from the models by scripts/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxtemplates.sandlot.dev
  labels:
    app.kubernetes.io/name: sandlot
spec:
  group: sandlot.dev
  scope: Namespaced
  names:
    kind: SandboxTemplate
    listKind: SandboxTemplateList
    plural: sandboxtemplates
    singular: sandboxtemplate
    categories:
    - sandlot
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Warm
      type: integer
      jsonPath: .spec.warm
    - name: Ready
      type: integer
      jsonPath: .status.ready
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Image
      type: string
      jsonPath: .spec.image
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
        description: An image, and the most that a sandbox made from it may ask for.
        type: object
        properties:
          spec:
            description: An image, and the most that a sandbox made from it may ask for.
            type: object
            required:
            - image
            properties:
              image:
                description: An image with python3, bash, and the guest in /opt/sandlot.
                type: string
                pattern: ^\S+$
                minLength: 1
                maxLength: 512
              allowedImages:
                description: The images that a sandbox may name in `image`, such as registry.example/team/*; * is
                  any. The default is none on a cluster, and any on one machine.
                type: array
                maxItems: 256
                items:
                  type: string
                  minLength: 1
                  maxLength: 512
              allowRoot:
                description: Whether a sandbox may set `root`. The default is false on a cluster, and true on one
                  machine.
                type: boolean
              imagePullSecrets:
                description: Secrets in its namespace with which its own image and the allowed ones are pulled.
                  Only on a cluster.
                type: array
                maxItems: 16
                items:
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
              resources:
                description: The default and the greatest limits.
                type: object
                properties:
                  cpu:
                    description: Cores, such as 0.5, 500m or 2.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0.01
                    default: '1'
                  memory:
                    description: Memory for the user's code, such as 512Mi.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - rule: 'type(self) == int ? self >= 16777216 : isQuantity(self) && !quantity(self).isLessThan(quantity(''16Mi''))'
                      message: write a size of at least 16Mi, such as 512Mi or 2Gi; m means thousandths of a byte,
                        and a bare number is bytes
                    default: 512Mi
                  disk:
                    description: Space in /workspace, /tmp and the home of `user` together, such as 1Gi.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - rule: 'type(self) == int ? self >= 1048576 : isQuantity(self) && !quantity(self).isLessThan(quantity(''1Mi''))'
                      message: write a size of at least 1Mi, such as 512Mi or 2Gi; m means thousandths of a byte,
                        and a bare number is bytes
                    default: 4Gi
                  processes:
                    description: Processes and threads at one time.
                    type: integer
                    minimum: 8
                    maximum: 32768
                    default: 256
              requests:
                description: What the scheduler sets aside for each sandbox.
                type: object
                properties:
                  cpu:
                    description: Cores.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0.01
                    default: 50m
                  memory:
                    description: Memory.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - rule: 'type(self) == int ? self >= 16777216 : isQuantity(self) && !quantity(self).isLessThan(quantity(''16Mi''))'
                      message: write a size of at least 16Mi, such as 512Mi or 2Gi; m means thousandths of a byte,
                        and a bare number is bytes
                    default: 128Mi
              network:
                description: The most that a sandbox may ask to reach. The default is nothing.
                type: object
                properties:
                  allow:
                    description: Hosts, as host or host:port, on ports 80 and 443 by default. *.example.org is its
                      subdomains; * is any public host, on any port.
                    type: array
                    maxItems: 256
                    items:
                      type: string
                      maxLength: 260
                  packages:
                    description: Whether it may install from the package indexes that the admin configured.
                    type: boolean
                    default: false
                  direct:
                    description: Address ranges that all of its sandboxes reach without the proxy, on any port.
                      Only on a cluster.
                    type: array
                    maxItems: 64
                    items:
                      type: string
                      maxLength: 64
              allowedSecrets:
                description: The Secrets that a sandbox may name in `secrets`; * is any in the namespace. The default
                  is none.
                type: array
                maxItems: 256
                items:
                  type: string
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                  maxLength: 253
              allowedCredentials:
                description: The Secrets that a sandbox may name in `credentials`, and the hosts that each may go
                  to. The default is none.
                type: array
                maxItems: 256
                items:
                  description: A Secret, and where a sandbox may have its values sent.
                  type: object
                  required:
                  - secret
                  - hosts
                  properties:
                    secret:
                      description: The Secret's name; * is any in the namespace.
                      type: string
                      pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                      maxLength: 253
                    hosts:
                      description: As in `network.allow`; * is any host.
                      type: array
                      minItems: 1
                      maxItems: 256
                      items:
                        type: string
                        maxLength: 260
              mcpServers:
                description: MCP servers whose tools all of its sandboxes offer.
                type: array
                maxItems: 16
                items:
                  description: A program in the sandbox that speaks MCP on its standard streams. It is started at
                    its first use.
                  type: object
                  required:
                  - name
                  - command
                  properties:
                    name:
                      description: Lowercase letters, digits and hyphens. `sandbox` is taken by Sandlot's own tools.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      maxLength: 32
                    command:
                      description: The program and its arguments, with no shell. It starts in the folder that commands
                        start in.
                      type: array
                      minItems: 1
                      maxItems: 256
                      items:
                        type: string
                    env:
                      description: Environment variables, on top of the sandbox's. They are not secret.
                      type: object
                      maxProperties: 256
                      additionalProperties:
                        x-kubernetes-int-or-string: true
              preload:
                description: Python modules to import before any call arrives, such as pandas. Their memory counts
                  against the limit.
                type: array
                maxItems: 64
                items:
                  type: string
                  pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z0-9_]+)*$
                  maxLength: 128
              warm:
                description: How many started pods to keep ready for new sandboxes.
                type: integer
                minimum: 0
                maximum: 10000
                default: 0
              maxWarm:
                description: How large the pool may grow while claims have to wait. The default is `warm`, and 4
                  more for the images and `root` that sandboxes keep asking for.
                type: integer
                minimum: 0
                maximum: 10000
            x-kubernetes-validations:
            - rule: '!has(self.maxWarm) || self.maxWarm >= self.warm'
              message: maxWarm must be at least warm
          status:
            description: The state of the template's pool.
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
              ready:
                description: Warm pods that can be claimed now.
                type: integer
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
          message: metadata.name is 1 to 63 lowercase letters, digits and hyphens
    subresources:
      status: {}
