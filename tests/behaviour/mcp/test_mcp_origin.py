"""Which pages may call the MCP routes."""

import httpx
import pytest

pytestmark = pytest.mark.thorough_on_cluster

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture(scope="module", params=["fleet", "sandbox", "slash", "ticket", "aio"])
def ask(request, gateway, box):
    if request.param == "ticket":
        url = box.url("mcp")
        return lambda headers: httpx.post(url, json=PING, headers=headers, trust_env=False)
    if request.param == "aio":
        return lambda headers: gateway.http.get(f"{box.urls.base}/v1/mcp/servers", headers=headers)
    url = {"fleet": f"{gateway.url}/mcp", "sandbox": box.urls.mcp, "slash": f"{box.urls.mcp}/"}[request.param]
    return lambda headers: gateway.http.post(url, json=PING, headers=headers)


def test_a_foreign_origin_is_refused(ask):
    for origin in ("https://page.test", "null", "", "https://sandlot.test:8090", "https://sandlot.test.page.test"):
        reply = ask({"Host": "sandlot.test", "Origin": origin, "Sec-Fetch-Site": "same-site"})
        assert reply.status_code == 403, origin
        assert "foreign_request" in reply.text


def test_no_origin_and_the_gateways_own_are_served(ask, gateway):
    for headers in (
        {},
        {"Origin": gateway.url},
        # Behind an Ingress that ends TLS, one that adds the port, and one that rewrites Host.
        {"Origin": "https://sandlot.test", "Host": "sandlot.test"},
        {"Origin": "https://sandlot.test", "Host": "Sandlot.test:443"},
        {"Origin": "https://sandlot.test", "Host": "sandlot-gateway:8080", "Sec-Fetch-Site": "same-origin"},
    ):
        assert ask(headers).status_code == 200, headers
