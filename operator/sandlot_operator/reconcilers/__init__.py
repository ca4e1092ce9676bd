"""Make Sandboxes, Executions and tenants' namespaces match their resources."""
