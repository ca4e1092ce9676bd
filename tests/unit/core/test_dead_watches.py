"""A watch that has died turns the gateway's /readyz red until it works again. An outage does not."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import Configuration

from sandlot.errors import SandlotError
from sandlot_core.config import Config, TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX, SECRET, Key
from sandlot_core.store import kubernetes
from sandlot_gateway.app import create_app
from sandlot_gateway.auth.api_keys import ApiKeys
from sandlot_gateway.auth.context import Fleet


class ApiServer:
    def __init__(self):
        self.fault = None
        self.refusals = 0

    async def answer(self, request):
        is_watched = request.path.endswith("/sandboxes")
        if self.fault == "outage" or (is_watched and self.fault == "forbidden"):
            self.refusals += is_watched
            return web.json_response({"message": self.fault}, status=503 if self.fault == "outage" else 403)
        if is_watched and self.fault == "unreadable":
            return web.json_response({"unexpected": True})
        if "watch" in request.query:
            await asyncio.sleep(0.05)
            return web.Response()
        return web.json_response({"items": [], "metadata": {"resourceVersion": "1"}})


@asynccontextmanager
async def gateway_of(api):
    """Gives a function that reads /readyz, after a request such as the gateway makes for its key ring."""
    app = web.Application()
    app.router.add_get("/{path:.*}", api.answer)
    config = Config(namespace="system", tenants=[TenantConfig(namespace="team")])
    async with TestServer(app) as server, asyncio.timeout(60):
        store = kubernetes.KubernetesStore(Configuration(str(server.make_url(""))))
        async with store.following([(SANDBOX, "team")]) as is_current:
            fleet = Fleet(config, store, KeyRing({"1": "key"}), ApiKeys(store, "system"), is_current)
            async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(fleet))) as client:

                async def readyz():
                    await asyncio.sleep(0.05)
                    with suppress(SandlotError):
                        await store.fetch(Key(SECRET, "system", "sandlot-key-ring"))
                    return (await client.get("http://gateway/readyz")).status_code

                while await readyz() != 200:
                    pass
                yield readyz


@pytest.mark.parametrize("fault", ["unreadable", "forbidden"])
def test_a_dead_watch_turns_it_red_and_is_started_again(fault):
    async def main():
        async with gateway_of(api := ApiServer()) as readyz:
            api.fault = fault
            while (status := await readyz()) == 200:
                pass
            assert status == 503
            api.fault = None
            while await readyz() != 200:
                pass

    asyncio.run(main())


def test_it_stays_green_through_an_outage():
    async def main():
        async with gateway_of(api := ApiServer()) as readyz:
            api.fault = "outage"
            while api.refusals <= kubernetes._DEAD_AFTER + 1:
                assert await readyz() == 200

    asyncio.run(main())
