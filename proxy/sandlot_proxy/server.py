"""Accept sandboxes' connections, and check each request against the network access that its sandbox was granted."""

import asyncio
import hmac
import io
import json
import logging
import socket
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import h11

from sandlot.models.hosts import DEFAULT_PORTS, Hosts
from sandlot.models.sandboxes import Network, SandboxStatus
from sandlot_core import audit
from sandlot_core.config import TenantConfig
from sandlot_core.guests.link import status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import SANDBOX, Key, Object, uid_of
from sandlot_core.store.cache import Cache
from sandlot_protocol import egress
from sandlot_proxy import metrics, relay
from sandlot_proxy.credentials.service import Credentials, Grant, secrets_for
from sandlot_proxy.destinations import Addresses, Destination
from sandlot_proxy.exchange import Denial, Peer
from sandlot_proxy.mirror.apt_files import AptFile
from sandlot_proxy.mirror.indexes import Sources

if TYPE_CHECKING:
    from sandlot_proxy.mirror.service import Mirror

MAX_CONNECTIONS = 256
_MAX_UNAUTHENTICATED = 128
_CREDENTIAL_SECONDS = 10
# A caller can hear that a sandbox runs before this process's watch has shown it.
_WATCH_LAG_SECONDS = 10
_FLUSH_SECONDS = 60
_PEER_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid
_log = logging.getLogger(__name__)


class _Connection:
    """An authenticated connection. It is cut when its sandbox stops, or loses the access that its request needs."""

    def __init__(self, cache: Cache, key: Key, uid: str) -> None:
        self.key = key
        self.uid = uid
        self.needs: Callable[[Network], bool] | None = None  # Between requests, nothing.
        self.destination: str | None = None
        self.tunnel: tuple[Destination, list[str]] | None = None  # With the Secrets that its host gets.
        self._cache = cache

    def is_own_and_running(self, sandbox: Object | None) -> bool:
        return bool(sandbox and uid_of(sandbox) == self.uid and state_of(sandbox).is_up)

    def status(self) -> SandboxStatus | None:
        sandbox = self._cache.get(self.key)
        return status_of(sandbox) if sandbox and self.is_own_and_running(sandbox) else None

    def record(self, outcome: str, status: int | None = None) -> None:
        names = {"tenant": self.key.namespace, "sandbox": self.key.name}
        audit.record("egress", **names, destination=self.destination, outcome=outcome, status=status)
        metrics.DECISIONS.labels(self.key.namespace, outcome).inc()

    def is_still_allowed(self) -> bool:
        if not (status := self.status()) or (self.needs and not self.needs(status.network or Network())):
            return False
        return not self.tunnel or secrets_for(self.tunnel[0], status) == self.tunnel[1]


class Proxy:
    def __init__(
        self,
        cache: Cache,
        ring: KeyRing,
        addresses: Addresses,
        sources: Sources,
        credentials: Credentials,
        tenants: Iterable[TenantConfig],
    ) -> None:
        self._tenant_limits = {tenant.namespace: tenant.limits.egress_connections for tenant in tenants}
        self._by_tenant: Counter[str] = Counter()
        self._cache = cache
        self._ring = ring
        self._addresses = addresses
        self._sources = sources
        self._credentials = credentials
        self._mirror: Mirror | None = None
        self._by_sandbox: Counter[str] = Counter()
        self._unauthenticated: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        metrics.start_at_zero(self._tenant_limits)

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._handle_connection(Peer(h11.SERVER, reader, writer)), name="egress connection")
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

    async def _handle_connection(self, client: Peer) -> None:
        try:
            with suppress(OSError, h11.LocalProtocolError):
                if connection := await self._authenticate(client):
                    await self._serve_within_limits(client, connection)
        except Exception:
            _log.exception("A connection to the egress proxy failed")
        finally:
            client.writer.transport.abort()

    async def _authenticate(self, client: Peer) -> _Connection | None:
        source = _source_of(client.writer)
        if self._unauthenticated[source] >= _MAX_UNAUTHENTICATED:
            return None
        self._unauthenticated[source] += 1
        line = b""
        try:
            with suppress(ValueError):
                async with asyncio.timeout(_CREDENTIAL_SECONDS):
                    line = (await client.reader.readline()).removesuffix(b"\n")
                namespace, name, uid, _ = line.decode().split(" ")
                expected = (self._ring.egress_credential(namespace, name, uid, key_id) for key_id in self._ring.ids)
                if any(hmac.compare_digest(line, each.encode()) for each in expected):
                    return _Connection(self._cache, Key(SANDBOX, namespace, name), uid)
            if line:  # The kubelet's probe sends nothing.
                audit.record("egress", source=source, outcome="refused", status=403)
                metrics.DECISIONS.labels("", "refused").inc()
            await client.deny(Denial(403, f"This connection has no sandbox's credential. Use {egress.URL}."))
            return None
        finally:
            _decrement(self._unauthenticated, source)

    async def _serve_within_limits(self, client: Peer, connection: _Connection) -> None:
        tenant = connection.key.namespace
        self._by_sandbox[connection.uid] += 1
        self._by_tenant[tenant] += 1
        tenant_limit = self._tenant_limits.get(tenant, 0)
        counts = (
            (self._by_sandbox[connection.uid], MAX_CONNECTIONS, "A sandbox"),
            (self._by_tenant[tenant], tenant_limit, "A tenant's sandboxes, by `egressConnections`,"),
        )
        try:
            for count, limit, who in counts:
                if count > limit:
                    connection.record("refused", 429)
                    # An answer keeps the connection open for a moment, so a flood gets none.
                    if count <= 2 * limit:
                        await client.deny(Denial(429, f"{who} may have {limit} connections open at once."))
                    return
            with metrics.CONNECTIONS.labels(tenant).track_inprogress():
                await self._serve_while_granted(client, connection)
        finally:
            _decrement(self._by_tenant, tenant)
            _decrement(self._by_sandbox, connection.uid)

    async def _serve_while_granted(self, client: Peer, connection: _Connection) -> None:
        async with asyncio.timeout(_WATCH_LAG_SECONDS) as deadline:
            await self._cache.wait_for(connection.key, connection.is_own_and_running)
            deadline.reschedule(None)

            def check() -> None:
                if not deadline.expired() and not connection.is_still_allowed():
                    connection.record("cut")
                    deadline.reschedule(0)

            with self._cache.watching(connection.key, check):
                await self._serve(client, connection)
                client.writer.close()
                await asyncio.wait_for(client.writer.wait_closed(), _FLUSH_SECONDS)

    async def _serve(self, client: Peer, connection: _Connection) -> None:
        try:
            while isinstance(request := await client.receive(), h11.Request):
                await self._answer(client, connection, request)
                connection.needs = connection.destination = None
                if connection.tunnel or client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    return
                client.http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            connection.record("refused", error.error_status_hint)
            await client.deny(Denial(error.error_status_hint, "That is not an HTTP request that the proxy can read."))
        except Denial as denial:
            connection.record("failed" if denial.status >= 500 else "refused", denial.status)
            await client.deny(denial)

    async def _answer(self, client: Peer, connection: _Connection, request: h11.Request) -> None:
        status = connection.status() or SandboxStatus()
        granted, target = status.network or Network(), request.target.decode()
        if request.method == b"CONNECT":
            destination = _require_allowed(connection, granted, Destination.parse(target))
            connection.tunnel = destination, (secrets := secrets_for(destination, status))
            reader, writer = await self._connect(connection, destination)
            if secrets and status.pod:
                grant = Grant(connection.key, connection.uid, status.pod.ring_key, destination, secrets)
                await self._credentials.serve(client, Peer(h11.CLIENT, reader, writer), grant)
            else:
                await relay.tunnel(client, reader, writer)
        elif target.startswith(egress.NAMES_PATH):
            await _answer_lookup(client, connection, granted, target.removeprefix(egress.NAMES_PATH))
        elif _is_for_mirror(request, granted):
            connection.needs = lambda now: now.packages or now == granted
            connection.destination = "packages"
            await self._package_mirror().answer(client, request, granted, connection.uid)
            connection.record("allowed")
        elif target.startswith("http://"):
            destination = _require_allowed(connection, granted, Destination.of_url(target))
            await relay.forward(
                client, request, destination, Peer(h11.CLIENT, *await self._connect(connection, destination))
            )
        else:
            raise Denial(400, "The proxy takes http:// URLs, and CONNECT for everything else.")

    async def _connect(
        self, connection: _Connection, to: Destination
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        streams = await self._addresses.connect(to)
        connection.record("allowed")
        return streams

    def _package_mirror(self) -> "Mirror":
        if not self._mirror:
            # aiohttp is slow to import, and most local gateways never install a package.
            from sandlot_proxy.mirror.service import Mirror

            self._mirror = Mirror(self._sources, self._addresses, self._ring)
        return self._mirror


def _source_of(writer: asyncio.StreamWriter) -> str:
    """Identify a sandbox that has not authenticated yet: by its pod's address, or by its runsc process."""
    connection = writer.get_extra_info("socket")
    if connection.family != socket.AF_UNIX:
        return str((writer.get_extra_info("peername") or [""])[0])
    peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    return f"pid {_PEER_CREDENTIALS.unpack(peer)[0]}"


def _is_for_mirror(request: h11.Request, granted: Network) -> bool:
    if request.target.decode().startswith(("/", f"{egress.URL}/")):
        return True
    return bool((file := AptFile.asked_by(request)) and file.is_for_mirror(granted))


async def _answer_lookup(client: Peer, connection: _Connection, granted: Network, name: str) -> None:
    """Only the allow-list is consulted, so the name reaches no name server."""
    host = connection.destination = Destination.parse(name, 443).host
    if not (entries := [entry.ports for entry in map(Hosts.parse, granted.allow) if entry.matches(host)]):
        remedy = f"To allow it, add '{host}' to the sandbox's network.allow, with ':PORT' unless that is 80 or 443."
        raise Denial(403, f"This sandbox may not reach {host}. {remedy}", host=host)
    listed = sorted({port for ports in entries for port in ports or DEFAULT_PORTS})
    body = json.dumps({"listed": listed, "any": None in entries}).encode()
    await client.reply(200, "application/json", io.BytesIO(body), head=False)


def _require_allowed(connection: _Connection, granted: Network, destination: Destination) -> Destination:
    connection.destination = f"{destination.host}:{destination.port}"
    if not destination.is_in(granted.allow):
        raise destination.not_allowed()
    connection.needs = lambda now: destination.is_in(now.allow)
    return destination


def _decrement(counts: Counter[str], key: str) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
