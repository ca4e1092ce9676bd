gateway:
  service:
    type: NodePort
    nodePort: 30080
    previewNodePort: 30090

# Starting a spare Chromium would take both cores of a small machine from whatever had just claimed one.
templates:
  browser: {warm: 0}

# No packet leaves this cluster, so the tests serve real wheels from `world` (tests/support/world.py).
packages:
  pypi: {url: "http://other.test:3141/simple/"}

# The second tenant is for tests of what one tenant can see of another.
tenants:
  - namespace: sandboxes
  - namespace: sandboxes-b
    # So that a pod can ask for more cores than the node has, and still fit the quota.
    quota: {limits.cpu: "100000"}
