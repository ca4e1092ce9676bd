# kubectl apply -f examples/sandbox.yaml
# kubectl wait sandbox/demo --for condition=Ready
apiVersion: sandlot.dev/v1alpha1
kind: Sandbox
metadata:
  name: demo
spec:
  template: python
  env: {GREETING: hello}
  ttlSeconds: 3600
