"""Each pod shows that NetworkPolicy holds for it, before anything of its template's image runs."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from support.fixtures.gateway import SANDLOT
from support.tenant import condition, names
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


@contextmanager
def policy(tenant, **spec):
    metadata = {"name": "extra"}
    tenant.submit({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec})
    try:
        yield
    finally:
        tenant.delete("networkpolicy", "extra")


def test_one_open_pod_is_held_while_others_on_its_node_run_and_its_image_never_starts(tight):
    template = tight.template(warm=1)
    tight.reaches("sandboxtemplate", template, "PoolFull")
    checked = names(tight.pool(template))
    with policy(
        tight, podSelector={"matchLabels": {"sandlot.dev/template": template}}, policyTypes=["Egress"], egress=[{}]
    ):
        wait_until(lambda: not checked & names(tight.pool(template)), "the pod that passed earlier to be replaced")
        held = tight.create("Sandbox", template=template)
        tight.sandbox("python")
        tight.reaches("sandbox", held, "NetworkNotIsolated", timeout=120)
        (pod,) = tight.pods("sandbox", held)
        assert pod["spec"]["initContainers"][0]["image"] != pod["spec"]["containers"][0]["image"]
        assert list(pod["status"]["containerStatuses"][0]["state"]) == ["waiting"]
    tight.reaches("sandbox", held, "Running")


def test_direct_ranges_that_cover_the_cluster_open_only_after_the_check(cluster, tenant):
    sandbox = tenant.sandbox(tenant.template(network={"direct": ["10.0.0.0/8"]}))
    proxy = cluster.kubectl("-n", cluster.release_namespace, "get", "service/sandlot-proxy", "-o", "json").stdout
    curl = f"curl -s -m 2 -o /dev/null -w '%{{http_code}}' {json.loads(proxy)['spec']['clusterIP']}:3129/metrics; true"
    wait_until(lambda: tenant.run(sandbox, shell=curl)["stdout"] == "200", "the range to open")


def test_an_open_node_is_found_and_reported(cluster, tight, tight_gateway):
    node = cluster.kubectl("get", "nodes", "-o", "jsonpath={.items[0].status.addresses[0].address}").stdout
    to_kubelet = {"to": [{"ipBlock": {"cidr": f"{node}/32"}}], "ports": [{"port": 10250}]}
    with policy(tight, podSelector={}, policyTypes=["Egress"], egress=[to_kubelet]):
        sandbox = tight.get("sandbox", tight.sandbox("python"))
        assert (condition(sandbox)["reason"], sandbox["status"]["nodeReachable"]) == ("Running", True)
        done = subprocess.run([SANDLOT, "doctor"], env=tight_gateway.env, capture_output=True, text=True)
    assert ["warn", "node"] in [line.split()[:2] for line in done.stdout.splitlines()], done.stdout
