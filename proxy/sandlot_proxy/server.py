"""Take a sandbox's connections, and hold each request to what the operator granted that sandbox."""

import asyncio
import hmac
import logging
import socket
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import h11

from sandlot.models.sandboxes import Network
from sandlot_core import audit
from sandlot_core.config import TenantConfig
from sandlot_core.guests.link import status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX, Key, Object, phase_of, uid_of
from sandlot_core.store.cache import Cache
from sandlot_protocol import egress
from sandlot_proxy import metrics, relay
from sandlot_proxy.destinations import Addresses, Destination
from sandlot_proxy.exchange import Denial, Peer
from sandlot_proxy.mirror.indexes import Sources

if TYPE_CHECKING:
    from sandlot_proxy.mirror.service import Mirror

MAX_CONNECTIONS = 256
_MAX_STRANGERS = 128
_PREAMBLE_SECONDS = 10
# A caller can hear that a sandbox runs before this process's watch has shown it.
_WATCH_LAG_SECONDS = 10
_FLUSH_SECONDS = 60
_PEER_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid
_log = logging.getLogger(__name__)


class _Visit:
    """One connection's standing, which lasts only while its sandbox does and may do what it is doing."""

    def __init__(self, cache: Cache, key: Key, uid: str) -> None:
        self.key = key
        self.uid = uid
        self.needs: Callable[[Network], bool] | None = None  # Between requests, nothing.
        self.destination: str | None = None
        self._cache = cache

    def is_of(self, sandbox: Object | None) -> bool:
        return bool(sandbox and uid_of(sandbox) == self.uid and phase_of(sandbox) == "Running")

    def granted(self) -> Network | None:
        sandbox = self._cache.get(self.key)
        return status_of(sandbox).network or Network() if sandbox and self.is_of(sandbox) else None

    def record(self, outcome: str, status: int | None = None) -> None:
        names = {"tenant": self.key.namespace, "sandbox": self.key.name}
        audit.record("egress", **names, destination=self.destination, outcome=outcome, status=status)
        metrics.DECISIONS.labels(self.key.namespace, outcome).inc()

    def stands(self) -> bool:
        granted = self.granted()
        return granted is not None and (not self.needs or self.needs(granted))


class Proxy:
    def __init__(
        self, cache: Cache, ring: KeyRing, addresses: Addresses, sources: Sources, tenants: Iterable[TenantConfig]
    ) -> None:
        self._most = {tenant.namespace: tenant.limits.egress_connections for tenant in tenants}
        self._by_tenant: Counter[str] = Counter()
        self._cache = cache
        self._ring = ring
        self._addresses = addresses
        self._sources = sources
        self._mirror: Mirror | None = None
        self._by_sandbox: Counter[str] = Counter()
        self._strangers: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        metrics.start_at_zero(self._most)

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._attend(Peer(h11.SERVER, reader, writer)), name="egress connection")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self, drain_seconds: float = 0) -> None:
        if self._tasks and drain_seconds:
            await asyncio.wait(self._tasks, timeout=drain_seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._mirror:
            await self._mirror.close()

    async def _attend(self, client: Peer) -> None:
        try:
            with suppress(OSError, h11.LocalProtocolError):
                if visit := await self._identify(client):
                    await self._admit(client, visit)
        except Exception:
            _log.exception("A connection to the egress proxy failed")
        finally:
            client.writer.transport.abort()

    async def _identify(self, client: Peer) -> _Visit | None:
        source = _source_of(client.writer)
        if self._strangers[source] >= _MAX_STRANGERS:
            return None
        self._strangers[source] += 1
        line = b""
        try:
            with suppress(ValueError):
                async with asyncio.timeout(_PREAMBLE_SECONDS):
                    line = (await client.reader.readline()).removesuffix(b"\n")
                namespace, name, uid, _ = line.decode().split(" ")
                expected = (self._ring.egress_credential(namespace, name, uid, key_id) for key_id in self._ring.ids)
                if any(hmac.compare_digest(line, each.encode()) for each in expected):
                    return _Visit(self._cache, Key(SANDBOX, namespace, name), uid)
            if line:  # The kubelet's probe sends nothing.
                audit.record("egress", source=source, outcome="refused", status=403)
                metrics.DECISIONS.labels("", "refused").inc()
            await client.deny(Denial(403, f"This connection has no sandbox's credential. Use {egress.URL}."))
            return None
        finally:
            _release(self._strangers, source)

    async def _admit(self, client: Peer, visit: _Visit) -> None:
        tenant = visit.key.namespace
        self._by_sandbox[visit.uid] += 1
        self._by_tenant[tenant] += 1
        counts = (
            (self._by_sandbox[visit.uid], MAX_CONNECTIONS, "A sandbox"),
            (self._by_tenant[tenant], self._most.get(tenant, 0), "A tenant's sandboxes, by `egressConnections`,"),
        )
        try:
            for count, most, who in counts:
                if count > most:
                    visit.record("refused", 429)
                    # An answer holds the connection for a moment, so a flood gets none.
                    if count <= 2 * most:
                        await client.deny(Denial(429, f"{who} may have {most} connections open at once."))
                    return
            with metrics.CONNECTIONS.labels(tenant).track_inprogress():
                await self._serve_while_granted(client, visit)
        finally:
            _release(self._by_tenant, tenant)
            _release(self._by_sandbox, visit.uid)

    async def _serve_while_granted(self, client: Peer, visit: _Visit) -> None:
        async with asyncio.timeout(_WATCH_LAG_SECONDS) as cut:
            await self._cache.wait_for(visit.key, visit.is_of)
            cut.reschedule(None)

            def check() -> None:
                if not cut.expired() and not visit.stands():
                    visit.record("cut")
                    cut.reschedule(0)

            with self._cache.watching(visit.key, check):
                await self._serve(client, visit)
                client.writer.close()
                await asyncio.wait_for(client.writer.wait_closed(), _FLUSH_SECONDS)

    async def _serve(self, client: Peer, visit: _Visit) -> None:
        try:
            while isinstance(request := await client.receive(), h11.Request):
                await self._answer(client, visit, request)
                visit.needs = visit.destination = None
                if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    return
                client.http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            visit.record("refused", error.error_status_hint)
            await client.deny(Denial(error.error_status_hint, "That is not an HTTP request that the proxy can read."))
        except Denial as denial:
            visit.record("failed" if denial.status >= 500 else "refused", denial.status)
            await client.deny(denial)

    async def _answer(self, client: Peer, visit: _Visit, request: h11.Request) -> None:
        granted, target = visit.granted() or Network(), request.target.decode()
        if request.method == b"CONNECT":
            destination = _allowed(visit, granted, Destination.parse(target))
            await relay.tunnel(client, *await self._connect(visit, destination))
        elif target.startswith(("/", f"{egress.URL}/")):
            visit.needs = lambda now: now.packages or now == granted
            visit.destination = "packages"
            await self._packages().answer(client, request, granted, visit.uid)
            visit.record("allowed")
        elif target.startswith("http://"):
            destination = _allowed(visit, granted, Destination.of_url(target))
            await relay.forward(
                client, request, destination, Peer(h11.CLIENT, *await self._connect(visit, destination))
            )
        else:
            raise Denial(400, "The proxy takes http:// URLs, and CONNECT for everything else.")

    async def _connect(self, visit: _Visit, to: Destination) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        streams = await self._addresses.connect(to)
        visit.record("allowed")
        return streams

    def _packages(self) -> "Mirror":
        if not self._mirror:
            # aiohttp is slow to import, and most local gateways never install a package.
            from sandlot_proxy.mirror.service import Mirror

            self._mirror = Mirror(self._sources, self._addresses, self._ring)
        return self._mirror


def _source_of(writer: asyncio.StreamWriter) -> str:
    """What tells one sandbox from another before a credential does: its pod's address, or its own runsc process."""
    connection = writer.get_extra_info("socket")
    if connection.family != socket.AF_UNIX:
        return str((writer.get_extra_info("peername") or [""])[0])
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    return f"pid {_PEER_CREDENTIALS.unpack(peer)[0]}"


def _allowed(visit: _Visit, granted: Network, destination: Destination) -> Destination:
    visit.destination = f"{destination.host}:{destination.port}"
    if not destination.is_in(granted.allow):
        remedy = f"To allow it, add '{destination}' to the sandbox's network.allow."
        raise Denial(403, f"This sandbox may not reach {destination}. {remedy}", host=str(destination))
    visit.needs = lambda now: destination.is_in(now.allow)
    return destination


def _release(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
