"""Which of the API server's refusals are worth another try."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio import config as credentials
from kubernetes.aio.client import Configuration

from sandlot_core.resources.objects import EVENT, SANDBOX
from sandlot_core.store import kubernetes
from sandlot_core.store.base import Rejected, Unavailable
from sandlot_core.store.kubernetes import KubernetesStore


async def create_with(configuration, namespace):
    async with aclosing(KubernetesStore(configuration)) as store:
        await store.create(SANDBOX, SANDBOX.new(namespace, "refused", spec={}))


@pytest.mark.cluster
def test_a_server_that_knows_of_no_role_for_us_counts_as_away(cluster):
    token = cluster.kubectl("create", "token", "default").stdout.strip()

    async def create():
        admin = Configuration()
        await credentials.load_kube_config(cluster.env["KUBECONFIG"], client_configuration=admin)
        nobody = Configuration(admin.host, api_key={"BearerToken": f"Bearer {token}"}, ssl_ca_cert=admin.ssl_ca_cert)
        await create_with(nobody, cluster.namespace)

    with pytest.raises(Unavailable, match='cannot create resource "sandboxes"'):
        asyncio.run(create())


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
