"""A template's ceiling, and edits to a running sandbox's network."""

import json

import pytest

from support.tenant import condition, unique
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def status(tenant, sandbox, url, *options):
    curl = f"curl -s -m 2 -o /dev/null -w '%{{http_code}}' {' '.join(options)} {url}; true"
    return tenant.run(sandbox, shell=curl)["stdout"]


@pytest.mark.parametrize(
    ("network", "named"), [({"allow": ["allowed.test:8443"]}, "allowed.test:8443"), ({"packages": True}, "packages")]
)
def test_asking_beyond_the_template_fails_by_name(tenant, network, named):
    sandbox = tenant.create("Sandbox", template=tenant.template(network={"allow": ["*.test"]}), network=network)
    assert named in condition(tenant.reaches("sandbox", sandbox, "ExceedsTemplate"))["message"]


def test_an_edit_applies_to_a_running_sandbox_within_the_ceiling(tenant, cluster_world):
    sandbox = tenant.sandbox(tenant.template(network={"allow": ["allowed.test"]}))
    assert status(tenant, sandbox, cluster_world.allowed_url) == "403"
    tenant.patch("sandbox", sandbox, network={"allow": ["allowed.test"]})
    wait_until(lambda: status(tenant, sandbox, cluster_world.allowed_url) == "200", "the host to open")
    # This tenant's pods are `restricted`, and the guest still binds ports 53 and 80.
    assert status(tenant, sandbox, cluster_world.allowed_url, "--noproxy '*'") == "200"
    tenant.patch("sandbox", sandbox, network={"allow": ["other.test"]})
    assert tenant.reaches("sandbox", sandbox, "ChangeNotApplied")["status"]["network"]["allow"] == ["allowed.test"]
    assert status(tenant, sandbox, cluster_world.other_url) == "403"
    tenant.patch("sandbox", sandbox, network=None)
    wait_until(lambda: status(tenant, sandbox, cluster_world.allowed_url) == "403", "the host to close")


def test_direct_ranges_skip_the_proxy_until_they_are_removed(tenant, cluster_world):
    template = tenant.template(network={"direct": [f"{cluster_world.other_address}/32"]})
    sandbox, url = tenant.sandbox(template), f"http://{cluster_world.other_address}"
    wait_until(lambda: status(tenant, sandbox, url) == "200", "the range to open")
    tenant.patch("sandboxtemplate", template, network={"direct": []})
    wait_until(lambda: status(tenant, sandbox, url) == "000", "the range to close")


def test_the_clusters_own_ranges_are_refused_though_they_look_public(cluster, tenant, cluster_world):
    sandbox = tenant.sandbox(tenant.template(network={"allow": ["*"]}), network={"allow": ["*"]})
    metadata = {"name": unique("elsewhere")}
    # All of these addresses are routed to `world`, and no further.
    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"podCIDRs": ["203.0.113.64/28"], "unschedulable": True},
        "status": {"addresses": [{"type": "ExternalIP", "address": "203.0.113.99"}]},
    }
    services = {"apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR", "metadata": metadata}
    manifests = "\n".join(map(json.dumps, [node, {**services, "spec": {"cidrs": ["203.0.113.128/28"]}}]))
    cluster.kubectl("create", "-f", "-", stdin=manifests)
    try:
        for address in ("203.0.113.70", "203.0.113.99", "203.0.113.130"):
            wait_until(
                lambda host=address: status(tenant, sandbox, f"http://{host}") == "403", f"a refusal of {address}"
            )
        assert status(tenant, sandbox, cluster_world.allowed_url) == "200"
    finally:
        cluster.kubectl("delete", "--wait=false", "-f", "-", stdin=manifests)
