"""The API server goes away for a while."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sandlot import Sandbox
from support.tenant import unique
from support.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.alone]


def test_calls_work_during_an_outage_and_the_operator_catches_up(cluster, tenant, tenant_gateway, small, shared):
    def restarts():
        path = "jsonpath={.items[*].status.containerStatuses[*].restartCount}"
        return cluster.kubectl("-n", cluster.release_namespace, "get", "pods", "-o", path).stdout

    def api_server_is_away():
        return cluster.kubectl("get", "--raw", "/readyz", "--request-timeout=1s", check=False).returncode != 0

    box, mark, before = Sandbox.connect(shared, **tenant_gateway.access), unique("mark"), restarts()
    script = f"echo ran >> {mark}; until [ -e {mark}.go ]; do sleep 0.1; done; cat {mark}"
    execution = tenant.create("Execution", sandbox=shared, shell=script, timeoutSeconds=200)
    assert box.exec(f"until [ -s {mark} ]; do sleep 0.05; done").ok

    with ThreadPoolExecutor() as threads:
        outage = threads.submit(cluster.outage, 6)
        wait_until(api_server_is_away, "the outage to begin")
        assert box.exec(f"touch {mark}.go").ok
        assert api_server_is_away()
        outage.result()

    assert tenant.reaches("execution", execution, "Succeeded")["status"]["outcome"]["stdout"] == "ran\n"
    with tenant_gateway.create(template=small) as fresh:
        assert fresh.python("result = 6 * 7").result == 42
    assert box.refresh().phase == "Running"
    assert restarts() == before
