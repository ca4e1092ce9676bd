"""API keys."""

import base64

import pytest

from support.control_plane import create_key, in_gateway, status_with
from support.tenant import Tenant, unique
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def test_key_is_stored_as_a_hash_and_works_until_it_is_revoked(cluster, image):
    name = unique("key")
    key = create_key(cluster, cluster.namespace, name)
    try:
        data = Tenant(cluster, cluster.release_namespace, image).get("secret", "sandlot-api-keys")["data"]
        stored = " ".join(f"{field} {base64.b64decode(value).decode()}" for field, value in data.items())
        assert name in stored
        assert key[-20:] not in stored
        assert status_with(cluster, key + "x") == 401
    finally:
        in_gateway(cluster, "sandlot", "keys", "revoke", name)
    wait_until(lambda: status_with(cluster, key) == 401, "the revoked key to be refused")
    assert status_with(cluster, cluster.api_key) == 200


def test_key_reaches_only_its_own_tenant(cluster, cluster_gateway, tenant, tenant_gateway, shared):
    execution = tenant.create("Execution", sandbox=shared, shell="echo secret > mine")
    tenant.reaches("execution", execution, "Succeeded")
    for path in (f"/sandboxes/{shared}", f"/sandboxes/{shared}/files?path=mine", f"/executions/{execution}"):
        assert tenant_gateway.http.get(path).status_code == 200
        assert cluster_gateway.http.get(path).status_code == 404
    assert cluster_gateway.http.post(f"/sandboxes/{shared}/exec", json={"shell": "true"}).status_code == 404
    assert status_with(cluster, cluster.api_key, f"/sandboxes/{shared}", "DELETE") == 404
    assert shared in tenant_gateway.names() - cluster_gateway.names()
