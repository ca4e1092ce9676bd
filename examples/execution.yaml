# kubectl apply -f examples/sandbox.yaml -f examples/execution.yaml
# kubectl wait execution/demo-sum --for condition=Complete
# kubectl get execution/demo-sum -o jsonpath='{.status.outcome.result}'
apiVersion: sandlot.dev/v1alpha1
kind: Execution
metadata:
  name: demo-sum
spec:
  sandbox: demo
  python: |
    import os
    print(os.environ["GREETING"], "from gVisor")
    result = a + b
  input: {a: 2, b: 3}
  timeoutSeconds: 30
