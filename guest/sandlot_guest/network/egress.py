"""Offer the egress proxy on loopback: each connection is passed on, after a line that says whose it is.

Nothing is decided here. User code can replace the guest, so the proxy enforces the allow-list.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress

from sandlot_guest.network.refused_hosts import RefusedHosts
from sandlot_protocol.egress import HOST, HOST_HEADER, NPM_PATH, PORT, PYPI_PATH, SIGNATURE, URL
from sandlot_protocol.messages.control import ProxyAccess
from sandlot_protocol.tasks import spawn

_REFUSAL = f"HTTP/1.1 403 {SIGNATURE}".encode()
_HOST = re.compile(rf"\r\n{HOST_HEADER}: (\S+)\r\n".encode())
_UNREACHABLE = f"HTTP/1.1 502 {SIGNATURE}The egress proxy does not answer.\r\nContent-Length: 0\r\n\r\n".encode()
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "sandbox")
_CHUNK_BYTES = 128 * 1024
_CONNECT_SECONDS = 10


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
        sending = spawn("egress", _send(reader, requests))
        try:
            with suppress(OSError):
                await self._receive(replies, writer)
        finally:
            sending.cancel()
            requests.transport.abort()
            writer.close()

    async def _dial(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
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

    async def _receive(self, replies: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while chunk := await replies.read(_CHUNK_BYTES):
            # pip, uv and curl hide the reason for a refusal, so it goes into the run's Result too.
            if chunk.startswith(_REFUSAL):
                reason = chunk[len(_REFUSAL) : 1024].partition(b"\r")[0].decode(errors="replace")
                self._note_refusal(reason)
                self.refused.note(host[1].decode(errors="replace") if (host := _HOST.search(chunk)) else None, reason)
            writer.write(chunk)
            await writer.drain()


async def _send(reader: asyncio.StreamReader, requests: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await reader.read(_CHUNK_BYTES):
            requests.write(chunk)
            await requests.drain()
    with suppress(OSError):
        requests.write_eof()
