# Made from the models by scripts/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxes.sandlot.dev
  labels:
    app.kubernetes.io/name: sandlot
spec:
  group: sandlot.dev
  scope: Namespaced
  names:
    kind: Sandbox
    listKind: SandboxList
    plural: sandboxes
    singular: sandbox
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
    - name: Template
      type: string
      jsonPath: .spec.template
    - name: Image
      type: string
      jsonPath: .status.origin.image
      priority: 1
    - name: Pod
      type: string
      jsonPath: .status.pod.name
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
        description: An isolated place to run code. Every field is optional.
        type: object
        properties:
          spec:
            description: An isolated place to run code. Every field is optional.
            type: object
            properties:
              template:
                description: The SandboxTemplate, in the same namespace.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
                default: python
              image:
                description: Any Linux OCI image, in place of the template's. The template's allowedImages must
                  match it.
                type: string
                minLength: 1
                maxLength: 512
              root:
                description: Run as user 0 inside gVisor, with a root file system that can be changed. It needs
                  the template's allowRoot.
                type: boolean
              user:
                description: The account that commands, terminals and code run as, whose home and working folder
                  is /home/NAME. With `root`, it is made if the image lacks it, and it may use sudo. Without `root`,
                  only `user` is allowed, and no `image`.
                type: string
                pattern: ^[a-z_][a-z0-9_-]*$
                maxLength: 32
              snapshot:
                description: A SandboxSnapshot to start from, with its files, image, `root`, `user`, variables and
                  folder.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
              env:
                description: Environment variables for everything that runs in it. They are not secret.
                type: object
                maxProperties: 256
                additionalProperties:
                  x-kubernetes-int-or-string: true
              secrets:
                description: Secrets whose keys become variables, under those of `env`. The template's allowedSecrets
                  must list them. Make one with `kubectl create secret`, or on one machine as the file SANDLOT_HOME/secrets/NAME.env.
                type: array
                maxItems: 16
                items:
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  maxLength: 253
              credentials:
                description: Secrets that it can use but not read. Their keys become variables that hold placeholders,
                  and the egress proxy puts the values into HTTPS request headers. The template's allowedCredentials
                  and `network` must allow the hosts.
                type: array
                maxItems: 16
                items:
                  description: A Secret, and where the egress proxy sends its values.
                  type: object
                  required:
                  - secret
                  - hosts
                  properties:
                    secret:
                      description: The Secret's name.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      maxLength: 253
                    hosts:
                      description: As host, host:port or *.example.org. The default port is 443.
                      type: array
                      minItems: 1
                      maxItems: 16
                      items:
                        type: string
                        maxLength: 260
              resources:
                description: Limits, at most the template's. Other limits mean a cold start, until the pool has
                  grown for them.
                type: object
                properties:
                  cpu:
                    description: Cores, such as 0.5, 500m or 2.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0.01
                  memory:
                    description: Memory for the user's code, such as 512Mi.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - rule: 'type(self) == int ? self >= 16777216 : isQuantity(self) && !quantity(self).isLessThan(quantity(''16Mi''))'
                      message: write a size of at least 16Mi, such as 512Mi or 2Gi; m means thousandths of a byte,
                        and a bare number is bytes
                  disk:
                    description: Space in /workspace, /tmp and the home of `user` together, such as 1Gi.
                    pattern: ^([0-9]{1,18}(\.[0-9]{1,9})?)(m|k|M|G|T|Ki|Mi|Gi|Ti)?$
                    maxLength: 32
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - rule: 'type(self) == int ? self >= 1048576 : isQuantity(self) && !quantity(self).isLessThan(quantity(''1Mi''))'
                      message: write a size of at least 1Mi, such as 512Mi or 2Gi; m means thousandths of a byte,
                        and a bare number is bytes
                  processes:
                    description: Processes and threads at one time.
                    type: integer
                    minimum: 8
                    maximum: 32768
              network:
                description: What it may reach, at most the template's. The default is nothing.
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
              mcpServers:
                description: MCP servers whose tools it offers, besides the template's. One of the same name replaces
                  the template's.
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
              ttlSeconds:
                description: Delete it this long after its creation, paused or not.
                type: integer
                minimum: 1
                maximum: 315360000
              onExpiry:
                description: With pause, the end of `ttlSeconds` sets `paused` and removes `ttlSeconds`, and the
                  sandbox is not deleted.
                type: string
                enum:
                - delete
                - pause
              idleSeconds:
                description: Pause it once it has had no call, connection or running job for this long. The next
                  call wakes it.
                type: integer
                minimum: 1
                maximum: 315360000
              paused:
                description: With true, its files are saved and its pod is freed. Processes do not survive. A call
                  sets it to false.
                type: boolean
              from:
                description: Another Sandbox, whose files, image, `root` and `user` this one starts with.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
            default: {}
            x-kubernetes-validations:
            - rule: 'has(self.template) ? has(oldSelf.template) && self.template == oldSelf.template : !has(oldSelf.template)'
              message: template cannot change; make a new Sandbox
            - rule: 'has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)'
              message: image cannot change; make a new Sandbox
            - rule: 'has(self.root) ? has(oldSelf.root) && self.root == oldSelf.root : !has(oldSelf.root)'
              message: root cannot change; make a new Sandbox
            - rule: 'has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : !has(oldSelf.user)'
              message: user cannot change; make a new Sandbox
            - rule: 'has(self.snapshot) ? has(oldSelf.snapshot) && self.snapshot == oldSelf.snapshot : !has(oldSelf.snapshot)'
              message: snapshot cannot change; make a new Sandbox
            - rule: 'has(self.resources) ? has(oldSelf.resources) && self.resources == oldSelf.resources : !has(oldSelf.resources)'
              message: resources cannot change; make a new Sandbox
            - rule: 'has(self.from) ? has(oldSelf.from) && self.from == oldSelf.from : !has(oldSelf.from)'
              message: from cannot change; make a new Sandbox
            - rule: '!has(self.snapshot) || !has(self.from)'
              message: give snapshot or from, not both
          status:
            description: What the operator has seen of the sandbox.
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
                description: Pending, Running, Paused or Failed. A Failed sandbox never runs again.
                type: string
              isolation:
                description: 'What stands between the code and the host: gvisor.'
                type: string
              pod:
                description: Where it runs.
                type: object
                required:
                - name
                - uid
                - address
                properties:
                  name:
                    description: The pod's name.
                    type: string
                  uid:
                    description: The pod's UID.
                    type: string
                  address:
                    description: Where its guest listens.
                    type: string
                  ringKey:
                    description: The key in the key ring from which its guest's key comes.
                    type: string
              resources:
                description: The limits that it was given.
                type: object
                additionalProperties:
                  type: string
              network:
                description: What it was granted. The egress proxy goes by this, never by the spec.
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
              credentials:
                description: The credentials that it was granted. The egress proxy goes by this too.
                type: array
                items:
                  description: A Secret, and where the egress proxy sends its values.
                  type: object
                  required:
                  - secret
                  - hosts
                  properties:
                    secret:
                      description: The Secret's name.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      maxLength: 253
                    hosts:
                      description: As host, host:port or *.example.org. The default port is 443.
                      type: array
                      minItems: 1
                      maxItems: 16
                      items:
                        type: string
                        maxLength: 260
              unenforcedLimits:
                description: 'Limits that nothing outside the sandbox holds: the local fleet runs without root,
                  or its image has a VOLUME.'
                type: array
                items:
                  type: string
              nodeReachable:
                description: True if its pod can connect to its own node, which some network plugins allow whatever
                  the policy.
                type: boolean
              warmStart:
                description: Whether its pod came from the template's pool.
                type: boolean
              browser:
                description: Whether its image has a browser and a screen.
                type: boolean
              templateMcpServers:
                description: The MCP servers that its template listed when it started.
                type: array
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
              mcpServers:
                description: The MCP servers of the last spec that was applied.
                type: array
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
              appliedSpec:
                description: The last spec that was applied, as JSON of up to 256 KiB. It holds while an edit cannot
                  be applied.
                type: string
              snapshot:
                description: Its files, while it has no pod.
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
                description: What it runs on, and what it took from its snapshot or its source. It is kept through
                  a pause.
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
              wakes:
                description: The last of the annotation sandlot.dev/wake that has been acted on. A greater one wakes
                  it.
                type: integer
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
          message: metadata.name is 1 to 63 lowercase letters, digits and hyphens
    subresources:
      status: {}
