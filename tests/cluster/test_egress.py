"""A template's ceiling, and edits to a running sandbox's network."""

import pytest

from support.tenant import condition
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
