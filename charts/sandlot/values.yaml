# The image of the operator, the gateway and the egress proxy. An empty tag means the chart's appVersion.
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
      disk: 4Gi
      processes: 256
    # What the scheduler sets aside for it.
    requests:
      cpu: 50m
      memory: 128Mi
    # The most that a sandbox may ask to reach. `direct` ranges are open to all of them, without the proxy.
    network:
      allow: ["*"]
      packages: true
      direct: []
    # Python modules to import before any call arrives.
    # preload: [numpy, pandas]
    # Started pods kept ready, in each tenant.
    warm: 2
    # How large the pool may grow while claims have to wait.
    # maxWarm: 20
  # All that `python` has, with Chromium on a virtual display, and Node.
  browser:
    image:
      repository: localhost/sandlot/browser
      tag: ""
    resources:
      cpu: "2"
      memory: 2Gi
      disk: 4Gi
      processes: 1024
    requests:
      cpu: 100m
      memory: 512Mi
    network:
      allow: ["*"]
      packages: true
      direct: []
    warm: 1

# The indexes that `network.packages` opens. `secret` names a Secret in the release's namespace, with the keys
# `username` and `password`, or `token`. Only the proxy sees it.
packages:
  # With no URL, uv's own default.
  pypi: {url: "", secret: ""}
  # With no URL, npm is refused.
  npm: {url: "", secret: ""}
  # Certificates to trust for them, in PEM form, beside the public ones: --set-file packages.ca=FILE
  ca: ""

proxy:
  replicas: 1
  # Private ranges that a host in `network.allow` may resolve to.
  allowPrivate: []
  # Ranges to refuse that look public, as some clusters' pod and Service ranges do.
  alsoPrivate: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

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
    # Previews of sandboxes' ports have a listener of their own, so that they never share the API's origin.
    previewPort: 8090
    previewNodePort: 0
  # Where browsers reach that listener, if not at its port on the API's host.
  previewUrl: ""
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
