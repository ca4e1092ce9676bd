"""The soak's client of the API server, against one that has just restarted."""

import asyncio
import json

from aiohttp import web
from aiohttp.test_utils import TestServer

from benchmarks.growth.kube import PODS, Kube

POD = {"metadata": {"name": "a"}}


def test_it_asks_again_when_told_to(tmp_path, monkeypatch):
    refused, created = set(), []

    async def answer(request):
        if (request.method, request.path_qs) not in refused:
            refused.add((request.method, request.path_qs))
            return web.Response(status=429, headers={"Retry-After": "0"})
        if request.method == "POST":
            created.append(await request.json())
        return web.json_response({"type": "ADDED", "object": POD} if "watch" in request.query else {"items": created})

    async def use():
        app = web.Application()
        app.router.add_route("*", PODS, answer)
        async with TestServer(app) as server:
            config = {
                "current-context": "mock",
                "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
                "clusters": [{"name": "mock", "cluster": {"server": str(server.make_url(""))}}],
            }
            (tmp_path / "config").write_text(json.dumps(config))
            monkeypatch.setattr(
                "kubernetes.aio.config.kube_config.KUBE_CONFIG_DEFAULT_LOCATION", str(tmp_path / "config")
            )
            async with Kube.connect() as kube:
                await kube.create(PODS, POD)
                return await kube.names(PODS), await anext(kube.watch(PODS))

    assert asyncio.run(use()) == (["a"], POD)
    assert len(refused) == 3
