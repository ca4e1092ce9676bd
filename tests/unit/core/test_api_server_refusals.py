"""Which of the API server's refusals are worth another try."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client import Configuration

from sandlot_core.resources.objects import EVENT, SANDBOX
from sandlot_core.store import kubernetes
from sandlot_core.store.base import Rejected, Unavailable
from sandlot_core.store.kubernetes import KubernetesStore


@pytest.mark.parametrize(
    ("why", "error"), [("not yet ready to handle request", Unavailable), ("exceeded quota: sandlot", Rejected)]
)
def test_admission_is_final_only_once_it_is_ready(why, error):
    async def forbid(request):
        return web.json_response({"message": f'sandboxes.sandlot.dev "refused" is forbidden: {why}'}, status=403)

    async def create():
        async with store_of(forbid) as store:
            await store.create(SANDBOX, SANDBOX.new("team", "refused", spec={}))

    with pytest.raises(error, match=why):
        asyncio.run(create())


@asynccontextmanager
async def store_of(handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app) as server, aclosing(KubernetesStore(Configuration(str(server.make_url(""))))) as store:
        yield store


def test_a_busy_server_is_asked_again_after_the_wait_that_it_names(monkeypatch):
    waits, answers = [], iter(["2", "7"])

    async def sleep(seconds):
        waits.append(seconds)

    async def answer(request):
        if wait := next(answers, None):
            return web.Response(status=429, text="Too many requests", headers={"Retry-After": wait})
        return web.json_response(await request.json())

    async def create():
        async with store_of(answer) as store:
            monkeypatch.setattr(kubernetes, "asyncio", SimpleNamespace(sleep=sleep, Semaphore=asyncio.Semaphore))
            return await store.create(EVENT, EVENT.new("team", "made"))

    assert (asyncio.run(create())["metadata"]["name"], waits) == ("made", [2, 7])


@pytest.mark.parametrize("headers", [{"Retry-After": "3600"}, {"Retry-After": "soon"}, {}])
def test_a_wait_past_the_requests_time_limit_is_not_made(headers):
    async def answer(_):
        return web.Response(status=429, headers=headers)

    async def create():
        async with store_of(answer) as store:
            await store.create(EVENT, EVENT.new("team", "made"))

    with pytest.raises(Unavailable, match="429"):
        asyncio.run(create())
