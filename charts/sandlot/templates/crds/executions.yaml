# Made from the models by scripts/crds. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: executions.sandlot.dev
  labels:
    app.kubernetes.io/name: sandlot
spec:
  group: sandlot.dev
  scope: Namespaced
  names:
    kind: Execution
    listKind: ExecutionList
    plural: executions
    singular: execution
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
      jsonPath: .status.conditions[?(@.type=="Complete")].reason
    - name: Exit
      type: integer
      jsonPath: .status.outcome.exitCode
    - name: Sandbox
      type: string
      jsonPath: .status.sandbox
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Complete")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'One run, at most once: exactly one of python, shell and command. Only `cancel` and its TTL
          can change.'
        type: object
        properties:
          spec:
            description: 'One run, at most once: exactly one of python, shell and command. Only `cancel` and its
              TTL can change.'
            type: object
            properties:
              stdin:
                description: Given on standard input, which then closes.
                type: string
              env:
                description: Environment variables, on top of the sandbox's.
                type: object
                maxProperties: 256
                additionalProperties:
                  x-kubernetes-int-or-string: true
              cwd:
                description: The folder to start in. The default is the image's WORKDIR, or else /workspace (/home/NAME
                  with `user`).
                type: string
                minLength: 1
                maxLength: 4096
              venv:
                description: A Python environment in ~/.venvs to activate.
                type: string
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                maxLength: 64
              timeoutSeconds:
                description: When to end it and every process that it started.
                type: number
                maximum: 86400
                minimum: 0
                exclusiveMinimum: true
                default: 60.0
              encoding:
                description: With base64, stdin, stdout and stderr are exact bytes.
                type: string
                enum:
                - utf-8
                - base64
                default: utf-8
              shell:
                description: A script for bash, or for sh in an image that has no bash.
                type: string
              command:
                description: A program and its arguments, with no shell.
                type: array
                minItems: 1
                maxItems: 4096
                items:
                  type: string
              user:
                description: 'In a sandbox with `root`, the user to run as: a name or an id, and perhaps a colon
                  and a group.'
                type: string
                pattern: ^[^\s:\x00]+(:[^\s:\x00]+)?$
                maxLength: 256
              session:
                description: A named shell or Python interpreter that keeps its state between calls. Without it,
                  each call starts afresh.
                type: string
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*$
                maxLength: 64
              python:
                description: Python source. Its `result` variable comes back as JSON.
                type: string
              input:
                description: Values that the Python code sees as global variables.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  'true':
                    description: 'Refused. YAML reads a bare y, n, yes, no, on or off as true or false. Quote the
                      key in input, as in "y": 3'
                    x-kubernetes-preserve-unknown-fields: true
                  'false':
                    description: 'Refused. YAML reads a bare y, n, yes, no, on or off as true or false. Quote the
                      key in input, as in "y": 3'
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: '!has(dyn(self).__true__) && !has(dyn(self).__false__)'
                  message: 'YAML reads a bare y, n, yes, no, on or off as true or false. Quote the key in input,
                    as in "y": 3'
              strictResult:
                description: With false, a `result` that is not JSON is left out and is no error. The default is
                  true, except in a batch.
                type: boolean
              template:
                description: The fresh sandbox's template. The default is the snapshot's, or else `python`.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
              image:
                description: Its image, in place of the template's.
                type: string
                minLength: 1
                maxLength: 512
              root:
                description: Whether it runs as user 0 inside gVisor.
                type: boolean
              snapshot:
                description: A named snapshot that it starts from.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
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
              sandbox:
                description: The Sandbox to run in. Without it, a fresh one is made from `template` and destroyed
                  afterwards.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                maxLength: 63
              cancel:
                description: Set it to true to end the run.
                type: boolean
                default: false
              ttlSecondsAfterFinished:
                description: Delete it this long after it has succeeded or failed.
                type: integer
                minimum: 1
                maximum: 315360000
                default: 86400
            x-kubernetes-validations:
            - rule: '[has(self.python), has(self.shell), has(self.command)].exists_one(given, given)'
              message: give exactly one of python, shell, command
            - rule: '!has(self.input) || has(self.python)'
              message: input is only for python
            - rule: '!has(self.sandbox) || !has(self.template)'
              message: give sandbox or template, not both
            - rule: '!has(self.sandbox) || !has(self.image)'
              message: give sandbox or image, not both
            - rule: '!has(self.sandbox) || !has(self.root)'
              message: give sandbox or root, not both
            - rule: '!has(self.sandbox) || !has(self.snapshot)'
              message: give sandbox or snapshot, not both
            - rule: '!has(self.sandbox) || !has(self.network)'
              message: give sandbox or network, not both
            - rule: self.cancel || !oldSelf.cancel
              message: cancel cannot go back to false
            - rule: 'has(self.stdin) ? has(oldSelf.stdin) && self.stdin == oldSelf.stdin : !has(oldSelf.stdin)'
              message: stdin cannot change; make a new Execution
            - rule: 'has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env)'
              message: env cannot change; make a new Execution
            - rule: 'has(self.cwd) ? has(oldSelf.cwd) && self.cwd == oldSelf.cwd : !has(oldSelf.cwd)'
              message: cwd cannot change; make a new Execution
            - rule: 'has(self.venv) ? has(oldSelf.venv) && self.venv == oldSelf.venv : !has(oldSelf.venv)'
              message: venv cannot change; make a new Execution
            - rule: 'has(self.timeoutSeconds) ? has(oldSelf.timeoutSeconds) && self.timeoutSeconds == oldSelf.timeoutSeconds
                : !has(oldSelf.timeoutSeconds)'
              message: timeoutSeconds cannot change; make a new Execution
            - rule: 'has(self.encoding) ? has(oldSelf.encoding) && self.encoding == oldSelf.encoding : !has(oldSelf.encoding)'
              message: encoding cannot change; make a new Execution
            - rule: 'has(self.shell) ? has(oldSelf.shell) && self.shell == oldSelf.shell : !has(oldSelf.shell)'
              message: shell cannot change; make a new Execution
            - rule: 'has(self.command) ? has(oldSelf.command) && self.command == oldSelf.command : !has(oldSelf.command)'
              message: command cannot change; make a new Execution
            - rule: 'has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : !has(oldSelf.user)'
              message: user cannot change; make a new Execution
            - rule: 'has(self.session) ? has(oldSelf.session) && self.session == oldSelf.session : !has(oldSelf.session)'
              message: session cannot change; make a new Execution
            - rule: 'has(self.python) ? has(oldSelf.python) && self.python == oldSelf.python : !has(oldSelf.python)'
              message: python cannot change; make a new Execution
            - rule: 'has(self.input) ? has(oldSelf.input) && self.input == oldSelf.input : !has(oldSelf.input)'
              message: input cannot change; make a new Execution
            - rule: 'has(self.strictResult) ? has(oldSelf.strictResult) && self.strictResult == oldSelf.strictResult
                : !has(oldSelf.strictResult)'
              message: strictResult cannot change; make a new Execution
            - rule: 'has(self.template) ? has(oldSelf.template) && self.template == oldSelf.template : !has(oldSelf.template)'
              message: template cannot change; make a new Execution
            - rule: 'has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)'
              message: image cannot change; make a new Execution
            - rule: 'has(self.root) ? has(oldSelf.root) && self.root == oldSelf.root : !has(oldSelf.root)'
              message: root cannot change; make a new Execution
            - rule: 'has(self.snapshot) ? has(oldSelf.snapshot) && self.snapshot == oldSelf.snapshot : !has(oldSelf.snapshot)'
              message: snapshot cannot change; make a new Execution
            - rule: 'has(self.network) ? has(oldSelf.network) && self.network == oldSelf.network : !has(oldSelf.network)'
              message: network cannot change; make a new Execution
            - rule: 'has(self.sandbox) ? has(oldSelf.sandbox) && self.sandbox == oldSelf.sandbox : !has(oldSelf.sandbox)'
              message: sandbox cannot change; make a new Execution
          status:
            description: How far the run has come.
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
                description: Pending, Running, Succeeded or Failed.
                type: string
              sandbox:
                description: The Sandbox that it runs in.
                type: string
              podUid:
                description: The one pod in which it may run, recorded before it starts.
                type: string
              outcome:
                description: The Result, cut to 32 KiB.
                type: object
                required:
                - id
                - status
                properties:
                  id:
                    description: The run's id in its sandbox.
                    type: string
                  status:
                    description: ok, error, timeout, cancelled, killed, out_of_memory or lost.
                    type: string
                  exitCode:
                    description: 'As in a shell: 124 for a timeout, 127 for no such program, 128 plus a signal.
                      Absent if it never exited.'
                    type: integer
                  stdout:
                    description: What it wrote to standard output.
                    type: string
                  stderr:
                    description: What it wrote to standard error.
                    type: string
                  truncated:
                    description: Whether output was left out.
                    type: boolean
                  result:
                    description: The value of Python's `result` variable.
                    x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                  error:
                    description: Why it did not succeed, where more is known than the exit code.
                    type: object
                    required:
                    - type
                    properties:
                      type:
                        description: The Python exception's class, or one of Timeout, Cancelled, Killed, OutOfMemory,
                          DiskFull, ProcessLimit, NetworkRefused, ResultNotJSON, ResultTooLarge, SessionLost, SandboxLost
                          and InvalidRequest.
                        type: string
                      message:
                        description: What happened.
                        type: string
                      traceback:
                        description: The Python traceback, with the code's source lines.
                        type: string
                      reachedProcessLimit:
                        description: True if the sandbox reached its process limit during the run. Otherwise it
                          is absent.
                        type: boolean
                  outputs:
                    description: Rich values, each by MIME type.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  durationSeconds:
                    description: From its start to its end, inside the sandbox.
                    type: number
                  resources:
                    description: What it used.
                    type: object
                    properties:
                      cpuSeconds:
                        description: User and system CPU time.
                        type: number
                      peakMemoryBytes:
                        description: The largest resident set of any one process.
                        type: integer
                  finished:
                    description: Whether Python code reached its last line, which `sys.exit(0)` does not. For a
                      command, whether it exited by itself.
                    type: boolean
                  session:
                    description: Only for a run in a session.
                    type: object
                    properties:
                      fresh:
                        description: Whether it began with no state, in a new session or after the last one's state
                          was lost.
                        type: boolean
                      alive:
                        description: Whether the state survived. If not, the next cell starts afresh.
                        type: boolean
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
          message: metadata.name is 1 to 63 lowercase letters, digits and hyphens
    subresources:
      status: {}
