"""Cua's programs expect the internet, and get as much of it as the template allows."""

import pytest

from sandlot.cua import Computer

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize(
    "ceiling", [{"allow": ["allowed.test", "*.other.test:8443"], "packages": True}, {"allow": ["*"]}, {}]
)
def test_a_computer_gets_what_a_narrower_template_allows(ceiling, tenant, tenant_gateway, monkeypatch, caplog):
    monkeypatch.setenv("SANDLOT_URL", tenant_gateway.url)
    monkeypatch.setenv("SANDLOT_API_KEY", tenant_gateway.api_key)
    template = tenant.template(warm=0, network=ceiling)
    tenant.reaches("sandboxtemplate", template, "PoolFull")

    with Computer(image=template) as computer:
        assert computer.sandbox.info.network.to_json() == {"allow": [], "packages": False, **ceiling}

    assert "limits the network" in caplog.text
