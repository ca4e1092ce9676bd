"""A pod that is evicted or deleted has its sandbox's files saved in its grace period."""

import json

import pytest

from sandlot import Sandbox
from support.tenant import condition
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def pod_of(tenant, name):
    return tenant.get("sandbox", name)["status"]["pod"]["name"]


def evict(tenant, pod, **options):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}, "deleteOptions": options}
    path = f"/api/v1/namespaces/{tenant.namespace}/pods/{pod}/eviction"
    tenant.kubectl("create", "--raw", path, "-f", "-", stdin=json.dumps(eviction))


def test_a_drain_saves_the_files_and_the_next_call_wakes_it(tenant, tenant_gateway, small):
    name = tenant.sandbox(small)
    box, node = Sandbox.connect(name, **tenant_gateway.access), tenant.pods("sandbox", name)[0]["spec"]["nodeName"]
    box.files.write("note", "kept")
    # The test cluster's one node is shared, so it is cordoned for no longer than this.
    only = f"--pod-selector=sandlot.dev/sandbox={name}"
    try:
        tenant.kubectl("drain", node, only, "--delete-emptydir-data", "--timeout=50s")
    finally:
        tenant.kubectl("uncordon", node)
    saved = tenant.reaches("sandbox", name, "Stopped")
    assert saved["status"]["phase"] == "Paused"
    assert "its pod was evicted" in condition(saved)["message"]
    wait_until(lambda: box.refresh().phase == "Paused", "the gateway to see it")
    assert box.files.read_text("note") == "kept"


def test_a_call_during_the_save_does_not_stop_it(tenant, small):
    name = tenant.sandbox(small)
    tenant.run(name, shell="head -c 100M /dev/urandom > big; md5sum big > sum")
    evict(tenant, pod := pod_of(tenant, name))
    wait_until(lambda: condition(tenant.get("sandbox", name))["reason"] != "Running", "the save to begin")
    assert tenant.run(name, shell="md5sum -c sum")["stdout"] == "big: OK\n"
    assert pod_of(tenant, name) != pod


def test_a_save_that_cannot_finish_says_so(tenant, small):
    name = tenant.sandbox(small)
    tenant.create("Execution", sandbox=name, shell="kill -STOP 1")
    pod = pod_of(tenant, name)
    stat = "exec", pod, "--", "cat", "/proc/1/stat"
    wait_until(lambda: ") T " in tenant.kubectl(*stat, check=False).stdout, "the guest to stop")
    evict(tenant, pod, gracePeriodSeconds=5)
    failed = tenant.reaches("sandbox", name, "Evicted")
    assert failed["status"]["phase"] == "Failed"
    assert "Its files could not be saved: the grace period ran out" in condition(failed)["message"]


def test_an_executions_own_sandbox_is_not_saved(tenant, small):
    execution = tenant.create("Execution", template=small, shell="sleep 600", timeoutSeconds=600)
    name = tenant.reaches("execution", execution, "Running")["status"]["sandbox"]
    evict(tenant, pod := pod_of(tenant, name))
    tenant.reaches("execution", execution, "Lost")
    tenant.vanishes("pod", pod, timeout=50)
    assert not {"Pausing", "Stopped"} & {reason for _, reason in tenant.events(name)}
