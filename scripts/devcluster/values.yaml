gateway:
  service:
    type: NodePort
    nodePort: 30080
    previewNodePort: 30090
  # release.sh makes this Secret.
  tls:
    secretName: sandlot-tls
    service: {type: NodePort, nodePort: 30443, previewNodePort: 30453}

templates:
  # The tests run a registry on the node's loopback.
  python: {allowRoot: true, allowedImages: ["127.0.0.1:*/*"]}
  # Starting a spare Chromium would take both cores of a small machine from whatever had just claimed one.
  browser: {warm: 0}

# No packet leaves this cluster, so the tests serve real packages from `world` (tests/support/fixtures/world.py).
packages:
  pypi: {url: "http://other.test:3141/simple/"}
  apt:
    urls: {debian: "http://other.test:3141/apt/debian/", debian-security: "http://other.test:3141/apt/debian-security/"}

# The second tenant is for tests of what one tenant can see of another.
tenants:
  - namespace: sandboxes
    podSecurity: baseline
  - namespace: sandboxes-b
    # So that a pod can ask for more cores than the node has, and still fit the quota.
    quota: {limits.cpu: "100000"}
  # The third is for tests of a tenant that reaches its limits.
  - namespace: sandboxes-c
    podSecurity: baseline
    quota: {pods: "2"}
    limits: {calls: 20, requestsPerSecond: 50, burst: 100, sandboxes: 10}
    templates:
      python: {warm: 0, allowedSecrets: [token]}
