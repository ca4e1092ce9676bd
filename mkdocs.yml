site_name: Sandlot
site_description: Run untrusted code in gVisor sandboxes, on Kubernetes or on one machine
theme:
  name: mkdocs
  # The theme would load highlight.js from a CDN.
  highlightjs: false
  navigation_depth: 3
hooks: [scripts/references.py]
watch: [crds, charts/sandlot/values.yaml]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Quick start: index.md
  - Use:
      - The Python SDK: python.md
      - Run many programs: batches.md
      - Isolation levels: isolation.md
      - Sandboxed functions: functions.md
      - Python sessions: sessions.md
      - Templates: templates.md
      - Shell and files: shell-and-files.md
      - Network and packages: network.md
      - Credentials: credentials.md
      - Ports and tickets: ports.md
      - Pause, fork and snapshot: pausing.md
      - Images and root: images.md
      - Build from a Dockerfile: builds.md
      - The command line: cli.md
      - With kubectl: resources.md
      - The console: console.md
  - Agents:
      - MCP: mcp.md
      - The browser: browser.md
  - Migrate:
      - From E2B: e2b.md
      - Inspect: inspect.md
      - Harbor: harbor.md
      - verl and SandboxFusion: verl.md
      - From Pybox or Cua: pybox-and-cua.md
      - AIO Sandbox's and Cua's clients: aio-and-cua-clients.md
  - Install:
      - Platforms: platforms.md
      - On one machine: local.md
      - In a container: container.md
      - On Kubernetes: cluster.md
      - gVisor on a cluster: gvisor.md
      - Snapshot stores: snapshot-stores.md
  - Operate:
      - Upgrades and outages: operating.md
      - Tenants: tenants.md
      - Monitoring: monitoring.md
      - Security: security.md
      - Performance: performance.md
      - Sizing: sizing.md
  - Troubleshooting: troubleshooting.md
  - Reference:
      - Glossary: glossary.md
      - Environment variables: reference/environment.md
      - Resources: reference/resources.md
      - Chart values: reference/chart.md
      - Commands: reference/cli.md
      - SDK: reference/sdk.md
      - HTTP API: http.md
  - Contribute:
      - Architecture: architecture.md
      - Development: development.md
      - Releasing: releasing.md
