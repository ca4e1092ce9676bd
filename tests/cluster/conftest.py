"""These tests work in the second tenant's namespace, apart from those that share the gateway's key."""

import pytest

from support.control_plane import create_key, in_gateway, status_with
from support.gateway import Gateway
from support.tenant import Tenant, unique


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    # Uninstalling destroys the keys and sandboxes that the session's fixtures hold.
    items.sort(key=lambda item: item.path.name == "test_uninstall.py")


@pytest.fixture(scope="session")
def image(cluster):
    return cluster.kubectl("get", "sandboxtemplate/python", "-o", "jsonpath={.spec.image}").stdout


@pytest.fixture
def tenant(cluster, image):
    tenant = Tenant(cluster, cluster.other_namespace, image)
    yield tenant
    tenant.clear()


@pytest.fixture(scope="session")
def lasting(cluster, image):
    """The same tenant, for what outlives a test."""
    tenant = Tenant(cluster, cluster.other_namespace, image)
    yield tenant
    tenant.clear()


@pytest.fixture(scope="session")
def small(lasting):
    """A template with a pool."""
    return lasting.template(warm=2)


@pytest.fixture(scope="session")
def shared(lasting, small):
    """A running Sandbox for all the tests that leave it fit for use."""
    return lasting.sandbox(small)


@pytest.fixture(scope="session")
def tenant_gateway(cluster):
    name = unique("tests")
    gateway = Gateway("cluster", cluster.url, create_key(cluster, cluster.other_namespace, name))
    with gateway.http:
        yield gateway
    # An uninstall takes the key with it.
    if status_with(cluster, gateway.api_key) == 200:
        in_gateway(cluster, "sandlot", "keys", "revoke", name)
