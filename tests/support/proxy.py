"""A real egress proxy on loopback, reached as a guest would reach it, but with no sandbox around either."""

import asyncio
import itertools
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import uvloop

from sandlot_core.config import TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX
from sandlot_core.store.cache import Cache
from sandlot_guest.network.egress import Egress
from sandlot_protocol.messages.control import ProxyAccess
from sandlot_proxy.credentials.service import Credentials
from sandlot_proxy.destinations import Addresses
from sandlot_proxy.mirror.indexes import AptSources, Sources
from sandlot_proxy.server import Proxy
from support.fixtures.world import OPENED_RANGE

RING = KeyRing({"1": "for the tests"})


class Bench:
    def __init__(self, loop: asyncio.AbstractEventLoop, sources: Sources, certificates: str, limits: dict) -> None:
        self._loop = loop
        self._cache = Cache()
        self._versions = itertools.count(1)
        tenants = [TenantConfig(namespace="t", limits=limits)]
        self.secrets = {}
        credentials = Credentials(RING, self._read_secret, certificates, "CA SETTING")
        self.proxy = Proxy(self._cache, RING, Addresses([OPENED_RANGE], [], "SETTING"), sources, credentials, tenants)
        self.servers = []
        self.port = self._listen(self.proxy.accept)
        self.guest = Egress(lambda _: None)
        self.guest.proxy = ProxyAccess(
            address=f"127.0.0.1:{self.port}", credential=RING.egress_credential("t", "box", "1"), direct=[]
        )
        self.guest_port = self._listen(self.guest.pass_on)
        self.url = f"http://127.0.0.1:{self.guest_port}"
        self.http = httpx.Client(proxy=self.url, trust_env=False, verify=False, timeout=60)

    async def _read_secret(self, _namespace, name):
        if isinstance(found := self.secrets[name], Exception):
            raise found
        return found

    def call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def grant(self, phase="Running", credentials=None, **network) -> None:
        async def observe():
            metadata = {"uid": "1", "resourceVersion": next(self._versions)}
            status = {"phase": phase, "network": network}
            if credentials:
                status |= {"credentials": credentials, "pod": {"name": "box", "uid": "1", "address": ""}}
            sandbox = SANDBOX.new("t", "box", metadata, spec={"network": {"allow": ["*"]}}, status=status)
            self._cache.observe(SANDBOX, sandbox)

        self.call(observe())

    def send(self, text: str, port: int | None = None) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", port or self.guest_port), 60)
        connection.sendall(text.encode())
        return connection

    def _listen(self, accept) -> int:
        self.servers.append(self.call(asyncio.start_server(accept, "127.0.0.1", 0)))
        return self.servers[-1].sockets[0].getsockname()[1]


@contextmanager
def running_proxy(
    pypi=(), npm=(), trust=ssl.create_default_context, apt=None, certificates="", **limits
) -> Iterator[Bench]:
    loop = uvloop.new_event_loop()  # As on a cluster. The local fleet's tests cover asyncio's own.
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    sources = Sources(lambda: list(pypi), lambda: list(npm), lambda: apt or AptSources({}), trust)
    bench = Bench(loop, sources, certificates, limits)

    async def stop():
        for server in bench.servers:
            server.close()
        await bench.proxy.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    try:
        with bench.http:
            yield bench
    finally:
        bench.call(stop())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
