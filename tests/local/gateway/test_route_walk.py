"""No route lets a stranger in, or tells one that a name exists."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from sandlot import Sandbox
from sandlot_cli.servers import local_fleet as wiring
from sandlot_core.config import TenantConfig
from sandlot_gateway.app import create_app, create_previews
from sandlot_gateway.server.listener import Server, by_listener, listen
from sandlot_operator.machines.local.host import prepare_host
from support import route_walk
from support.fixtures.gateway import Gateway
from support.waiting import wait_until

KEY = "the owner's key"
OTHER = "other"


@asynccontextmanager
async def serving_two_tenants(folder):
    """The one place that knows how a local gateway is put together."""
    config = wiring._config()
    config.tenants.append(TenantConfig(namespace=OTHER))
    config.templates["python"].warm = config.templates["python"].max_warm = 0
    with pytest.MonkeyPatch.context() as patch, listen("127.0.0.1", 0) as api, listen("127.0.0.1", 0) as previews:
        patch.setattr(wiring, "_config", lambda: config)
        async with wiring.local_fleet(prepare_host(), folder, KEY) as fleet:
            fleet = replace(fleet, previews=f":{previews.getsockname()[1]}")
            server = Server(by_listener(create_app(fleet), create_previews(fleet), previews), drain_seconds=2)
            serving = asyncio.create_task(server.serve([api, previews]))
            try:
                yield f"http://127.0.0.1:{api.getsockname()[1]}", fleet.keys
            finally:
                server.should_exit = True
                await serving


@pytest.fixture(scope="module")
def fleet(sandlot_home, tmp_path_factory):
    serving = serving_two_tenants(tmp_path_factory.mktemp("walk"))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(serving) as (url, keys):
        yield SimpleNamespace(
            url=url,
            create_key=lambda namespace, name: portal.call(keys.create, namespace, name),
            revoke_key=lambda name: portal.call(keys.revoke, name),
        )


@pytest.fixture(scope="module")
def victim(fleet):
    with route_walk.victim(fleet.url, KEY) as victim:
        yield victim


def test_no_key_and_a_forged_ticket_get_nowhere(victim):
    forged = {purpose: url.replace("/t/", "/t/A").replace("/p/", "/p/A") for purpose, url in victim.tickets.items()}
    victim.assert_refuses(None, forged)


def test_a_revoked_key_and_its_tickets_get_nowhere(fleet, victim):
    key = fleet.create_key(wiring.NAMESPACE, "revoked")
    tickets = route_walk.tickets_for(fleet.url, key, victim.name)
    token = route_walk.token_for(fleet.url, key, victim.name)
    assert victim.preview(tickets).status == 200
    fleet.revoke_key("revoked")
    with Gateway("local", fleet.url, key).http as http:
        wait_until(lambda: http.get("/sandboxes").status_code == 401, "the key to be refused")
    victim.assert_refuses(key, tickets)
    victim.assert_refuses_token(token)


def test_another_tenant_cannot_tell_a_name_from_an_absent_one(fleet, victim):
    key = fleet.create_key(OTHER, "neighbour")
    with Sandbox.create(url=fleet.url, api_key=key) as own:
        victim.assert_is_hidden_from(key, route_walk.tickets_for(fleet.url, key, own.name))


def test_only_its_own_token_opens_a_sandbox_to_e2bs_clients(fleet, victim):
    key = fleet.create_key(OTHER, "namesake")
    with Sandbox.create(url=fleet.url, api_key=KEY) as sibling:
        ticket = victim.tickets["mcp"].split("/")[-2]
        for token in ("", KEY, f"A{victim.token}", ticket, route_walk.token_for(fleet.url, KEY, sibling.name)):
            victim.assert_refuses_token(token)
    victim.assert_its_token_opens_nothing_else()
    with Sandbox.create(name=victim.name, url=fleet.url, api_key=key):
        headers = {"E2b-Sandbox-Id": victim.name, "X-Access-Token": route_walk.token_for(fleet.url, key, victim.name)}
        url = f"{fleet.url}/e2b/files?path={route_walk.WORD}"
        assert httpx.get(url, headers=headers, trust_env=False).status_code == 404
        assert httpx.get(url, headers=headers | {"X-Access-Token": victim.token}, trust_env=False).text == "private\n"


def test_the_same_calls_work_for_the_owner(fleet):
    with route_walk.victim(fleet.url, KEY) as victim:
        victim.assert_admits_its_owner()
