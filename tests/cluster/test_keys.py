"""API keys and the key ring."""

import base64
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect

from sandlot import Sandbox
from support.audit import audit_lines
from support.control_plane import create_key, in_release, keys, logs_of, replicas_of, status_with
from support.decrypting import decrypted
from support.tenant import Tenant, unique
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def test_a_revoked_key_stops_within_five_seconds_on_every_replica(cluster, image, replicas, shared):
    name = unique("key")
    key = create_key(cluster, cluster.other_namespace, name)
    bearer = {"Authorization": f"Bearer {key}"}
    data = Tenant(cluster, cluster.release_namespace, image).get("secret", "sandlot-api-keys")["data"]
    stored = base64.b64decode(data["keys.json"]).decode()
    assert (name in stored, key[-20:] in stored, status_with(cluster, key + "x")) == (True, False, 401)

    def statuses():
        return {replica.http.get("/sandboxes", headers=bearer).status_code for replica in replicas.values()}

    with ExitStack() as stack:
        urls = [f"{replica.url.replace('http', 'ws')}/s/{shared}/terminal" for replica in replicas.values()]
        terminals = [stack.enter_context(connect(url, additional_headers=bearer, proxy=None)) for url in urls]
        assert statuses() == {200}
        keys(cluster, "revoke", name)
        wait_until(lambda: statuses() == {401}, "every replica to refuse the key", timeout=5)
        for terminal in terminals:
            with pytest.raises(ConnectionClosedError, match="1008"):
                list(terminal)
    assert status_with(cluster, cluster.api_key) == 200
    log = logs_of(cluster, "gateway")
    assert len(audit_lines(log, key=name, tenant=cluster.other_namespace, action="revoke_key")) == 2
    assert key not in log


def test_a_key_stops_when_it_expires(cluster):
    name = unique("key")
    key = create_key(cluster, cluster.namespace, name, "--expires", "6s")
    assert status_with(cluster, key) == 200
    wait_until(lambda: status_with(cluster, key) == 401, "the key to expire")
    (line,) = [line.split("\t") for line in keys(cluster, "list").stdout.splitlines() if line.startswith(name)]
    assert (line[1], line[3].split()[0]) == (cluster.namespace, "expired")
    keys(cluster, "revoke", name)


def test_the_ring_rotates_under_running_sandboxes(cluster, tenant, tenant_gateway, cluster_world):
    template = tenant.template(warm=1, network={"allow": ["*"]})
    names = [tenant.sandbox(template, network={"allow": cluster_world.allow})]
    ticket = Sandbox.connect(names[0], **tenant_gateway.access).url("terminal")

    def pool():
        return [pod["metadata"]["annotations"]["sandlot.dev/ring-key"] for pod in tenant.pool(template)]

    new = keys(cluster, "ring", "rotate").stdout.strip()
    wait_until(lambda: pool() == [new], "the pool to be renewed")
    names.append(tenant.sandbox(template, network={"allow": cluster_world.allow}))
    old, latest = (tenant.get("sandbox", name)["status"]["pod"]["ringKey"] for name in names)
    assert old != latest == new
    for name in names:
        assert Sandbox.connect(name, **tenant_gateway.access).exec(f"curl -sf {cluster_world.allowed_url}/echo").ok
    assert tenant.run(names[0], shell="echo alive")["stdout"] == "alive\n"
    with connect(ticket, proxy=None) as terminal:
        assert terminal.recv(60)
    refusal = keys(cluster, "ring", "retire", old, check=False).stderr
    assert "is in use by" in refusal
    assert "Rotate" not in refusal


@pytest.mark.thorough
@pytest.mark.alone
def test_snapshots_hold_back_a_keys_retirement_and_outlive_it(cluster, cluster_gateway, tmp_path):
    def row():
        return next((line.split()[1:] for line in listing() if line.startswith(f"{old} ")), None)

    def listing():
        return keys(cluster, "ring", "list").stdout.splitlines()

    old, name = keys(cluster, "ring", "rotate").stdout.strip(), unique("snapshot")
    with cluster_gateway.create() as box:
        box.files.write("notes", "kept")
        box.snapshot(name)
        box.pause()
        keys(cluster, "ring", "rotate")
        assert row() == ["no", "0", "2"]
        refusal = keys(cluster, "ring", "retire", old, check=False).stderr
        assert f"Sandbox {cluster.namespace}/{box.name}, SandboxSnapshot {cluster.namespace}/{name}." in refusal

        keys(cluster, "ring", "retire", old, "--keep-snapshots")
        assert row() == ["retired", "0", "2"]
        assert "already retired" in keys(cluster, "ring", "retire", old, check=False).stderr
        # So that no pod remembers the key.
        for component in ("operator", "gateway"):
            in_release(cluster, "rollout", "restart", f"deploy/sandlot-{component}")
            in_release(cluster, "rollout", "status", f"deploy/sandlot-{component}")
            replicas_of(cluster, component)
        assert decrypted(cluster_gateway, tmp_path, name) == {"notes": b"kept"}
        assert box.files.read_text("notes") == "kept"
        box.snapshot(name, replace=True)
        assert row() is None
        Sandbox.delete_snapshot(name, **cluster_gateway.access)


def test_key_reaches_only_its_own_tenant(cluster, cluster_gateway, tenant, tenant_gateway, shared):
    execution = tenant.create("Execution", sandbox=shared, shell="echo secret > mine")
    tenant.reaches("execution", execution, "Succeeded")
    for path in (f"/sandboxes/{shared}", f"/sandboxes/{shared}/files?path=mine", f"/executions/{execution}"):
        assert tenant_gateway.http.get(path).status_code == 200
        assert cluster_gateway.http.get(path).status_code == 404
    assert cluster_gateway.http.post(f"/sandboxes/{shared}/exec", json={"shell": "true"}).status_code == 404
    assert status_with(cluster, cluster.api_key, f"/sandboxes/{shared}", "DELETE") == 404
    assert shared in tenant_gateway.names() - cluster_gateway.names()
