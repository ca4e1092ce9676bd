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
  python:
    allowRoot: true
    allowedImages: ["127.0.0.1:*/*"]
    allowedCredentials: &world-token [{secret: world-token, hosts: [allowed.test]}]
  # Starting a spare Chromium would take both cores of a small machine from whatever had just claimed one.
  browser: {warm: 0, allowedCredentials: *world-token}

# No packet leaves this cluster, so the tests serve real packages from `world` (tests/support/fixtures/world.py).
packages:
  pypi: {url: "http://other.test:3141/simple/"}
  apt:
    urls: {debian: "http://other.test:3141/apt/debian/", debian-security: "http://other.test:3141/apt/debian-security/"}

# The CA of the tests' HTTPS hosts (tests/support/fixtures/tls_world.py). Its key is no secret.
proxy:
  ca: |
    -----BEGIN CERTIFICATE-----
    MIIBdDCCARqgAwIBAgIBATAKBggqhkjOPQQDAjAfMR0wGwYDVQQDDBRTYW5kbG90
    IGVncmVzcyBwcm94eTAgFw0yMDAxMDEwMDAwMDBaGA8yMTAwMDEwMTAwMDAwMFow
    HzEdMBsGA1UEAwwUU2FuZGxvdCBlZ3Jlc3MgcHJveHkwWTATBgcqhkjOPQIBBggq
    hkjOPQMBBwNCAASOjSXFLQymcuXbtCi7/LE60fr4fsWWubRtWEa32wsXOZ5OxQNO
    8SdWS4BanAPpbYWpFmyCd8aeBILsP6rFaZ0co0UwQzAdBgNVHQ4EFgQUwX8e4YnX
    BlWZ58QMrP/BJgd6m/4wEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNVHQ8BAf8EBAMC
    AgQwCgYIKoZIzj0EAwIDSAAwRQIgaAseZC4ySjfyon0TnmPk7Loy4VrFkLLXYEcv
    RkmxXyICIQDAcqI7Ga9V5ByEeOkZMo7loD9fLYDS/qtMDS0osF1BWw==
    -----END CERTIFICATE-----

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
    limits: {calls: 20, requestsPerSecond: 50, burst: 100, sandboxes: 10, snapshotStorage: 16Mi}
    templates:
      python: {warm: 0, allowedSecrets: [token]}
