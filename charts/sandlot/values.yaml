# The image of the operator and the gateway. An empty tag means the chart's appVersion.
image:
  repository: localhost/sandlot/control-plane
  tag: ""

# These two apply to every pod, sandboxes included. A pull Secret must exist in each namespace that uses it.
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The RuntimeClass that runs pods in gVisor. The chart does not create it.
runtimeClassName: gvisor

# A tenant is a namespace. Set `create: false` for one that exists already; `quota` overrides defaultQuota by key.
tenants:
  - namespace: sandboxes

defaultQuota:
  pods: "100"
  limits.cpu: "100"
  limits.memory: 64Gi

# Every tenant gets each of these as a SandboxTemplate.
templates:
  python:
    image:
      repository: localhost/sandlot/python
      tag: ""
    # The most that one sandbox may use.
    resources:
      cpu: "1"
      memory: 512Mi
      disk: 1Gi
      processes: 256
    # What the scheduler sets aside for it.
    requests:
      cpu: 50m
      memory: 128Mi
    # Started pods kept ready, in each tenant.
    warm: 2

# Where sandbox pods may run.
sandboxes:
  nodeSelector: {}
  tolerations: []

operator:
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

gateway:
  replicas: 1
  service:
    type: ClusterIP
    port: 8080
    # With type NodePort or LoadBalancer. Kubernetes picks one if this is 0.
    nodePort: 0
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
