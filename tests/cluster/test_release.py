"""helm test and helm upgrade."""

import pytest

from sandlot import Sandbox
from support.tenant import Tenant

pytestmark = pytest.mark.cluster


@pytest.fixture
def release(cluster, image):
    return Tenant(cluster, cluster.release_namespace, image)


def test_helm_test_passes_and_takes_its_key_back(cluster, release):
    keys = release.get("secret", "sandlot-api-keys")["data"]
    done = cluster.helm("test", "sandlot", "--timeout=3m", check=False)
    assert done.returncode == 0, done.stderr + release.kubectl("logs", "sandlot-test", check=False).stdout
    assert release.get("secret", "sandlot-api-keys")["data"] == keys


def test_keys_and_sandboxes_survive_an_upgrade_and_a_new_gateway(cluster, release, tenant_gateway, shared):
    def secrets():
        return [release.get("secret", name)["data"] for name in ("sandlot-key-ring", "sandlot-api-keys")]

    before = secrets()
    cluster.helm("upgrade", "sandlot", "charts/sandlot", "--reuse-values")
    assert secrets() == before

    old = [pod["metadata"]["name"] for pod in release.all("pods", "--selector=app.kubernetes.io/component=gateway")]
    release.kubectl("rollout", "restart", "deploy/sandlot-gateway")
    release.vanishes("pods", *old)
    assert Sandbox.connect(shared, **tenant_gateway.access).exec("echo alive").stdout == "alive\n"
