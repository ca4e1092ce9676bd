"""A watch that goes silent without closing is replaced, in the gateway and in the operator."""

import asyncio
import uuid
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import kopf
import pytest
from kubernetes.aio import config as credentials
from kubernetes.aio.client import Configuration

from sandlot_core.resources.objects import SANDBOX
from sandlot_core.store import kubernetes
from sandlot_operator.controller import cluster as operator

pytestmark = pytest.mark.cluster


class StallingProxy:
    def __init__(self, upstream):
        self.upstream = urlsplit(upstream)
        self.generation = 0

    def stall(self):
        """Open connections stay open, and pass nothing more."""
        self.generation += 1

    async def serve(self, reader, writer):
        born = self.generation
        far_reader, far_writer = await asyncio.open_connection(self.upstream.hostname, self.upstream.port)

        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    if born == self.generation:
                        sink.write(data)

        back = asyncio.create_task(pump(far_reader, writer))
        with suppress(asyncio.CancelledError):
            await pump(reader, far_writer)
        back.cancel()
        writer.close()
        far_writer.close()


@asynccontextmanager
async def gateway_watch(store, namespace):
    async with store.following([(SANDBOX, namespace)]):
        yield


@asynccontextmanager
async def operator_watch(store, namespace):
    stop = asyncio.Event()
    options = {"registry": operator.registry(store), "settings": operator.settings(), "standalone": True}
    tasks = await kopf.spawn_tasks(namespaces=[namespace], stop_flag=stop, **options)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await store.aclose()


@pytest.mark.parametrize("watch", [gateway_watch, operator_watch])
def test_new_objects_arrive_after_a_watch_stalls(cluster, monkeypatch, watch):
    for module in (kubernetes, operator):
        monkeypatch.setattr(module, "WATCH_SECONDS", 2)
        monkeypatch.setattr(module, "STALL_SECONDS", 1)

    async def configuration():
        found = Configuration()
        await credentials.load_kube_config(cluster.env["KUBECONFIG"], client_configuration=found)
        return found

    async def main():
        direct, proxied = kubernetes.KubernetesStore(await configuration()), await configuration()
        proxy = StallingProxy(proxied.host)
        server = await asyncio.start_server(proxy.serve, "127.0.0.1")
        proxied.host, proxied.verify_ssl = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", False
        store = kubernetes.KubernetesStore(proxied)
        async with asyncio.timeout(120), watch(store, cluster.other_namespace):
            for _ in ("before the stall", "after it"):
                spec = {"template": "none", "ttlSeconds": 200}
                made = SANDBOX.new(cluster.other_namespace, f"stall-{uuid.uuid4().hex[:8]}", spec=spec)
                made = await direct.create(SANDBOX, made)
                seen = await store.cache.wait_for(SANDBOX.key(made), bool)
                assert seen["metadata"]["uid"] == made["metadata"]["uid"]
                await direct.delete(SANDBOX, made)
                proxy.stall()
        await direct.aclose()
        server.close()

    asyncio.run(main())
