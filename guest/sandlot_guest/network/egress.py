"""Pass the sandbox's connections on to the egress proxy, each after a line that says whose it is.

Nothing is decided here. User code can replace the guest, so the proxy enforces the allow-list.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress

from sandlot_guest.network.refused_hosts import RefusedHosts
from sandlot_protocol.egress import HOST, HOST_HEADER, NAMES_PATH, NPM_PATH, PORT, PYPI_PATH, SIGNATURE, URL
from sandlot_protocol.messages.control import ProxyAccess
from sandlot_protocol.tasks import spawn

_REFUSAL = f"HTTP/1.1 403 {SIGNATURE}".encode()
_HOST = re.compile(rf"\r\n{HOST_HEADER}: (\S+)\r\n".encode())
_NO_ANSWER = "The egress proxy does not answer."
_UNREACHABLE = f"HTTP/1.1 502 {SIGNATURE}{_NO_ANSWER}\r\nContent-Length: 0\r\n\r\n".encode()
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox")
_CHUNK_BYTES = 128 * 1024
_CONNECT_SECONDS = 10
_LOOKUP_SECONDS = 4  # Most resolvers wait for five.
_TUNNEL_SECONDS = 60  # The proxy looks the host up, and tries three of its addresses.
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ProxyError(Exception):
    """The proxy has turned a request down, or has not answered. The reason has been noted."""

    def __init__(self, is_refusal: bool) -> None:
        self.is_refusal = is_refusal


def environment() -> dict[str, str]:
    return {
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), URL),
        **bypassing([]),
        "NODE_USE_ENV_PROXY": "1",
        "PIP_INDEX_URL": URL + PYPI_PATH,
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        # Sandlot's images name it in that file. `uv add` would write UV_DEFAULT_INDEX into pyproject.toml.
        **({} if os.path.exists("/etc/uv/uv.toml") else {"UV_INDEX_URL": URL + PYPI_PATH}),
        "npm_config_omit_lockfile_registry_resolved": "true",
        "npm_config_registry": URL + NPM_PATH,
        "npm_config_audit": "false",
        "npm_config_fund": "false",
        "npm_config_update_notifier": "false",
    }


def bypassing(cidrs: list[str]) -> dict[str, str]:
    # More clients understand an address than a range.
    ranges = (cidr.removesuffix("/128" if ":" in cidr else "/32") for cidr in cidrs)
    return dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join((*_LOOPBACK, *ranges)))


class Egress:
    def __init__(self, note_refusal: Callable[[str], None]) -> None:
        self.proxy: ProxyAccess | None = None
        self.refused = RefusedHosts()
        self._note_refusal = note_refusal

    async def listen(self) -> None:
        self._server = await asyncio.start_server(self.pass_on, HOST, PORT, limit=_CHUNK_BYTES, backlog=512)

    async def pass_on(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            replies, requests = await asyncio.wait_for(self._dial(), _CONNECT_SECONDS)
        except (OSError, asyncio.TimeoutError):
            # Closing on an unread request would reset the connection and lose the reply.
            with suppress(OSError, asyncio.TimeoutError):
                await asyncio.wait_for(reader.read(_CHUNK_BYTES), 1)
            writer.write(_UNREACHABLE)
            writer.close()
            return
        await _relay((reader, writer), (replies, requests), self._note_if_refusal)

    async def allowed_ports(self, host: str) -> tuple[set[int], bool]:
        """Those that are listed for it, and whether every other is allowed too."""
        replies, requests = await self._ask(f"GET {NAMES_PATH}{host}", HOST, _LOOKUP_SECONDS)
        try:
            ports = json.loads(await asyncio.wait_for(replies.readuntil(b"}"), _LOOKUP_SECONDS))
        except (OSError, EOFError, asyncio.TimeoutError):
            raise self._failure(_UNREACHABLE) from None
        finally:
            requests.close()
        return set(ports["listed"]), ports["any"]

    async def hand_over(self, host: str, port: int, connection: socket.socket) -> None:
        """For a client that believes that it has reached that host. It learns of a failure only by a reset."""
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        reader, writer = await asyncio.open_connection(sock=connection, limit=_CHUNK_BYTES)
        try:
            tunnel = await self._ask(f"CONNECT {host}:{port}", f"{host}:{port}", _TUNNEL_SECONDS)
        except ProxyError:
            with suppress(OSError):  # The client may have gone.
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            writer.transport.abort()
        else:
            await _relay((reader, writer), tunnel)

    async def _ask(self, request: str, authority: str, seconds: float) -> _Streams:
        """Return the connection, read up to the end of the head of a reply that grants the request."""
        head = _UNREACHABLE
        with suppress(OSError, EOFError, asyncio.TimeoutError, asyncio.LimitOverrunError), ExitStack() as on_failure:
            replies, requests = await asyncio.wait_for(self._dial(), min(seconds, _CONNECT_SECONDS))
            on_failure.callback(requests.close)
            requests.write(f"{request} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
            head = await asyncio.wait_for(replies.readuntil(b"\r\n\r\n"), seconds)
            if head.startswith(b"HTTP/1.1 200 "):
                on_failure.pop_all()
                return replies, requests
        raise self._failure(head)

    def _failure(self, head: bytes) -> ProxyError:
        if not (is_refusal := self._note_if_refusal(head)):
            self._note_refusal(_reason(head))
        return ProxyError(is_refusal)

    def _note_if_refusal(self, reply: bytes) -> bool:
        """pip, uv and curl hide the reason for a refusal, so it goes into the run's Result too."""
        if is_refusal := reply.startswith(_REFUSAL):
            self._note_refusal(reason := _reason(reply))
            self.refused.note(host[1].decode(errors="replace") if (host := _HOST.search(reply)) else None, reason)
        return is_refusal

    async def _dial(self) -> _Streams:
        if not self.proxy:
            raise ConnectionRefusedError
        address = self.proxy.address
        if address.startswith("unix:"):
            reader, writer = await asyncio.open_unix_connection(address.removeprefix("unix:"), limit=_CHUNK_BYTES)
        else:
            host, _, port = address.rpartition(":")
            reader, writer = await asyncio.open_connection(host, int(port), limit=_CHUNK_BYTES)
        writer.write(f"{self.proxy.credential}\n".encode())
        return reader, writer


def _reason(reply: bytes) -> str:
    return reply[len(b"HTTP/1.1 403 ") : 1024].partition(b"\r")[0].decode(errors="replace").removeprefix(SIGNATURE)


async def _relay(client: _Streams, proxy: _Streams, inspect: Callable[[bytes], object] | None = None) -> None:
    (reader, writer), (replies, requests) = client, proxy
    sending = spawn("egress", _send(reader, requests))
    try:
        with suppress(OSError):
            while chunk := await replies.read(_CHUNK_BYTES):
                if inspect:
                    inspect(chunk)
                writer.write(chunk)
                await writer.drain()
    finally:
        sending.cancel()
        requests.transport.abort()
        writer.close()


async def _send(reader: asyncio.StreamReader, requests: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            requests.write(chunk)
            await requests.drain()
    with suppress(OSError):
        requests.write_eof()
