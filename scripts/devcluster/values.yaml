gateway:
  service:
    type: NodePort
    nodePort: 30080

# The second tenant is for tests of what one tenant can see of another.
tenants:
  - namespace: sandboxes
  - namespace: sandboxes-b
