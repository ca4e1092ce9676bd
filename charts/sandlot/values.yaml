# The image of the operator, the gateway and the egress proxy. An empty tag means the chart's appVersion.
image:
  repository: localhost/sandlot/control-plane
  tag: ""

# These two apply to every pod, sandboxes included. A pull Secret must exist in each namespace that uses it.
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The RuntimeClass that runs pods in gVisor. The chart does not create it.
runtimeClassName: gvisor

# Sandboxes start only where NetworkPolicy is seen to be enforced. With true they start anyway, and may reach the whole cluster.
allowUnenforcedNetworkPolicy: false

# How long a gateway or a proxy that is told to stop lets calls and connections finish.
drainSeconds: 20

# A tenant is a namespace. Set `create: false` for one that exists already. `quota` and `limits` override the defaults
# below by key. With `templates` it gets only those: a list of names, or a map from each name to what differs.
# Its Pod Security level is `restricted`. `root` and `isolation: namespace` need `podSecurity: baseline`.
tenants:
  - namespace: sandboxes
  # - namespace: graders
  #   quota: {pods: "500"}
  #   limits: {requestsPerSecond: 100}
  #   templates:
  #     python: {warm: 10, allowedSecrets: [answers]}

defaultQuota:
  pods: "100"
  limits.cpu: "100"
  limits.memory: 64Gi

# What a tenant may use of each replica of the gateway or the proxy. The last five count what it has stored in all.
defaultLimits:
  bodySize: 32Mi
  jsonDepth: 200
  calls: 1000
  connections: 500
  egressConnections: 2000
  requestsPerSecond: 500
  burst: 2000
  buffers: 256Mi
  decryptions: 4
  sandboxes: 5000
  executions: 30000
  snapshots: 1000
  stored: 256Mi
  # Its share of the store of snapshots. By default the tenants get equal parts of a volume, and a bucket has no limit.
  # snapshotStorage: 50Gi

# Each becomes a SandboxTemplate in every tenant that does not list its own.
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
    # Secrets in the tenant's namespace that a sandbox may take as variables.
    # allowedSecrets: [github-token]
    # Secrets that a sandbox may use without seeing them, and the hosts that each may be sent to.
    # allowedCredentials: [{secret: github-token, hosts: [github.com, api.github.com]}]
    # Python modules to import before any call arrives.
    # preload: [numpy, pandas]
    # Started pods kept ready, in each tenant.
    warm: 2
    # How large the pool may grow while claims have to wait.
    # maxWarm: 20
  # All that `python` has, with a C and C++ compiler, make, Node and npm.
  dev:
    image:
      repository: localhost/sandlot/dev
      tag: ""
    resources:
      cpu: "2"
      memory: 2Gi
      disk: 8Gi
      processes: 1024
    requests:
      cpu: 100m
      memory: 256Mi
    network:
      allow: ["*"]
      packages: true
      direct: []
    warm: 0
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
  apt:
    # The URLs of apt repositories by name, such as `debian`, `debian-security`, `ubuntu` or `ubuntu-ports`. Each of
    # those four that is not listed comes from the distribution's own servers.
    urls: {}
    secret: ""
  # Certificates to trust for them, in PEM form, beside the public ones: --set-file packages.ca=FILE
  ca: ""

proxy:
  replicas: 2
  # Private ranges that a host in `network.allow` may resolve to.
  allowPrivate: []
  # Ranges to refuse that look public. Those that the cluster's Nodes and ServiceCIDRs show are refused already.
  alsoPrivate: []
  # Certificates to trust for the hosts of `credentials`, in PEM form, beside the public ones: --set-file proxy.ca=FILE
  ca: ""
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

# Where the files of paused and forked sandboxes are kept: in a bucket if `url` is set, or else on a volume.
snapshots:
  # s3://BUCKET/PREFIX or gs://BUCKET/PREFIX. The prefix must be this release's alone: snapshots there that no sandbox
  # owns are deleted.
  url: ""
  # For a server other than AWS's or Google's usual one. It may be http://.
  endpoint: ""
  # An S3 bucket's region, if it is not us-east-1.
  region: ""
  # A Secret in the release's namespace, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or for gs://
  # GOOGLE_SERVICE_ACCOUNT_KEY. Only the operator and the gateway see it. With workload identity, leave it empty.
  secret: ""
  volume:
    # With null, there is one if a class or a claim is named, the claim exists, or the cluster has a default StorageClass.
    enabled: null
    # For all tenants together. Each has its `snapshotStorage` of it.
    size: 20Gi
    # The cluster's default, if empty.
    storageClassName: ""
    # A claim of your own, which outlasts `helm uninstall`. The chart's does not.
    existingClaim: ""
    # Of the pod that serves the volume. It has the operator's nodeSelector and tolerations.
    resources:
      requests: {cpu: 10m, memory: 128Mi}
      limits: {memory: 512Mi}

# The gateway, the proxy and the operator always serve /metrics on their pods' port 9090.
metrics:
  serviceMonitor:
    # A ServiceMonitor and a headless Service. The Prometheus Operator's resource definitions must be installed.
    enabled: false
    # The labels by which your Prometheus selects ServiceMonitors.
    labels: {}
    # Between scrapes, such as 30s. Prometheus's own, if empty.
    interval: ""
  dashboard:
    # A ConfigMap with a dashboard, for Grafana's sidecar to load.
    enabled: false
    # Beside grafana_dashboard: "1".
    labels: {}

# Where sandbox pods may run.
sandboxes:
  nodeSelector: {}
  tolerations: []
  # Whether a pod has the label sandlot.dev/sandbox=NAME, beside that annotation. With null it does, unless the cluster
  # has Cilium, which would make a security identity for each sandbox.
  nameLabel: null
  # How long a drain or an eviction waits for a sandbox's files to be saved.
  graceSeconds: 60

operator:
  # One acts, and the others stand by.
  replicas: 2
  # For workload identity, with which it can reach `snapshots.url` without a Secret.
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

gateway:
  replicas: 2
  # For workload identity, with which it can read `snapshots.url`, for `sandlot snapshot decrypt`.
  serviceAccountAnnotations: {}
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
  # With a domain whose subdomains all lead to that listener, each preview has its own host, LABEL.DOMAIN.
  previewDomain: ""
  # With a Secret of the type kubernetes.io/tls, it serves HTTPS too, behind the Service sandlot-gateway-tls.
  tls:
    secretName: ""
    service:
      type: ClusterIP
      port: 8443
      nodePort: 0
      previewPort: 8453
      previewNodePort: 0
  # For each replica, from all tenants together. Past this, the one that has been idle longest is closed.
  maxConnections: 10000
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

ingress:
  enabled: false
  className: ""
  host: ""
  # For previews. Give it a domain that shares no cookies with anything of yours.
  previewHost: ""
  # Secrets of the type kubernetes.io/tls. The second is the first unless it is given.
  tlsSecretName: ""
  previewTlsSecretName: ""
  annotations: {}
