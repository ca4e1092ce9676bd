"""The real API server refuses each of the operator's writes in turn, through an admission policy."""

import json
from contextlib import contextmanager

import pytest

from support.control_plane import logs_of
from support.tenant import names, unique
from support.waiting import wait_until

# tests/local/operator/test_store_faults.py does the like for the local fleet, in CI too.
pytestmark = [pytest.mark.cluster, pytest.mark.thorough]


@contextmanager
def refusing(tenant, operation, resource):
    """Gives a test of whether the operator has met the refusal."""
    name, cluster = unique("refusal"), tenant.cluster
    group = "sandlot.dev" if resource.startswith("sandbox") else ""
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": [operation], "resources": [resource]}
    control = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    is_spared = "!request.userInfo.username.endsWith(':sandlot-operator') && request.name != 'control'"
    selector = {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace}}
    specs = {
        "ValidatingAdmissionPolicy": {
            "matchConstraints": {"resourceRules": [rule, control], "namespaceSelector": selector},
            "validations": [{"expression": is_spared, "message": name}],
        },
        "ValidatingAdmissionPolicyBinding": {"policyName": name, "validationActions": ["Deny"]},
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    manifests = "\n".join(json.dumps({**head, "kind": kind, "spec": spec}) for kind, spec in specs.items())
    cluster.kubectl("create", "-f", "-", stdin=manifests)
    try:
        trial = ("create", "configmap", "control", "--dry-run=server")
        wait_until(lambda: name in tenant.kubectl(*trial, check=False).stderr, "the policy to be in force")
        yield lambda: name in logs_of(cluster, "operator") + json.dumps(tenant.all("sandboxtemplates"))
    finally:
        cluster.kubectl("delete", "-f", "-", stdin=manifests)


@pytest.mark.parametrize(
    ("operation", "resource"),
    [("CREATE", "pods"), ("UPDATE", "pods"), ("UPDATE", "sandboxes/status"), ("DELETE", "pods")],
)
def test_pods_policies_quota_and_pool_return_to_where_they_were(tight, operation, resource):
    def state():
        used = tight.get("resourcequota", "sandlot")["status"]["used"]
        return len(tight.all("pods")), len(tight.pool(template)), names(tight.all("networkpolicies")), used

    template = tight.template(warm=1)
    tight.reaches("sandboxtemplate", template, "PoolFull")
    before = wait_until(lambda: (now := state())[0] == 1 == int(now[3]["pods"]) and now, "the namespace to settle")
    with refusing(tight, operation, resource) as was_met:
        name = tight.create("Sandbox", template=template)
        if operation == "DELETE":
            tight.reaches("sandbox", name, "Running")
            tight.delete("sandbox", name, "--cascade=orphan")
        wait_until(was_met, "the operator to be refused")
    if operation != "DELETE":
        assert tight.run(tight.reaches("sandbox", name, "Running")["metadata"]["name"], shell="true")["status"] == "ok"
        assert len(tight.pods("sandbox", name)) == 1
        tight.delete("sandbox", name)
    wait_until(lambda: state() == before, "everything to be as it was")
