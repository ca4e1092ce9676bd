"""helm uninstall. conftest.py runs this after every other test."""

import pytest

from support.tenant import Tenant
from support.waiting import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.alone]


@pytest.mark.thorough
def test_uninstall_leaves_nothing_and_a_new_install_works(cluster, image, tenant, shared):
    tenant.create("Sandbox", template="absent")
    running = tenant.create("Execution", sandbox=shared, shell="sleep 600", timeoutSeconds=600)
    tenant.reaches("execution", running, "Running")
    values = cluster.helm("get", "values", "sandlot", "-o", "json").stdout
    secret = ("-n", cluster.release_namespace, "secret/sandlot-api-keys")
    keys = cluster.kubectl("get", *secret, "-o", "jsonpath={.data}").stdout

    try:
        cluster.helm("uninstall", "sandlot", "--wait", "--timeout=2m")
        tenant.vanishes("namespaces", cluster.namespace, cluster.other_namespace, cluster.tight_namespace)
        assert "sandlot.dev" not in cluster.kubectl("get", "crds", "-o", "name").stdout
        release = Tenant(cluster, cluster.release_namespace, image)
        release.vanishes(
            "all,secrets,configmaps,roles,rolebindings,leases,pdb", "--selector=app.kubernetes.io/name=sandlot"
        )
    finally:
        cluster.helm("upgrade", "--install", "sandlot", "charts/sandlot", "--values=-", "--wait", stdin=values)
        # The session's fixtures still have to clean up with the keys that they hold.
        cluster.kubectl("patch", *secret, "--type=merge", "--patch", f'{{"data": {keys}}}')

    wait_until(lambda: tenant.get("sandboxtemplate", "python"), "the chart's template")
    assert tenant.run(tenant.sandbox("python"), python="result = 6 * 7")["result"] == 42
