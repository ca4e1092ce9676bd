"""HTTP/1.1 on one connection, with every size and wait bounded."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Set
from contextlib import suppress
from typing import IO, Any

import h11

from sandlot_protocol.egress import HOST_HEADER, SIGNATURE

Head = h11.Request | h11.Response | h11.InformationalResponse
Headers = list[tuple[bytes, bytes]]

CHUNK_BYTES = 128 * 1024
IDLE_SECONDS = 900
ESTABLISHED = h11.Response(status_code=200, reason="Connection established", headers=[])
_MAX_HEAD_BYTES = 64 * 1024
_LINGER_SECONDS = 2
_HANDSHAKE_SECONDS = 30


class Denial(Exception):
    """The proxy's own answer to a request. The sandbox reads the message, so it holds nothing of the admin's."""

    def __init__(self, status: int, message: str, *, host: str | None = None) -> None:
        super().__init__(message)
        self.host = host
        self.status = status


class Peer:
    def __init__(
        self, role: type[h11.CLIENT] | type[h11.SERVER], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.http = _connection(role)
        self.reader = reader
        self.writer = writer

    async def start_tls(self, context: ssl.SSLContext, host: str | None = None) -> None:
        """HTTP starts anew inside it. `host` is the name that a server must prove."""
        await self.writer.start_tls(context, server_hostname=host, ssl_handshake_timeout=_HANDSHAKE_SECONDS)
        self.http = _connection(self.http.our_role)

    async def receive(self) -> object:
        await asyncio.sleep(0)  # One read may hold tens of thousands of chunks.
        async with asyncio.timeout(IDLE_SECONDS):
            while (event := self.http.next_event()) is h11.NEED_DATA:
                self.http.receive_data(await self.reader.read(CHUNK_BYTES))
        return event

    async def body(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self.receive(), h11.Data):
            yield event.data

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        async with asyncio.timeout(IDLE_SECONDS):
            await self.writer.drain()

    async def reply(self, status: int, content_type: str, body: IO[bytes], *, head: bool) -> None:
        headers = [("Content-Type", content_type), ("Content-Length", str(body.seek(0, os.SEEK_END)))]
        await self.send(h11.Response(status_code=status, headers=headers))
        body.seek(0)
        while not head and (chunk := body.read(CHUNK_BYTES)):
            await self.send(h11.Data(chunk))
        await self.send(h11.EndOfMessage())

    async def deny(self, denial: Denial) -> None:
        """The reason phrase has the whole message, since most clients show no body for a CONNECT."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        text = _printable(f"{SIGNATURE}{denial}")
        head = f"HTTP/1.1 {denial.status} {text}\r\nContent-Type: text/plain\r\nContent-Length: {len(text) + 1}\r\n"
        # A refused host gets a 403, which no client caches.
        head += f"{HOST_HEADER}: {_printable(denial.host)}" if denial.host else "Cache-Control: no-store"
        self.writer.write(f"{head}\r\nConnection: close\r\n\r\n{text}\n".encode())
        if self.writer.can_write_eof():
            self.writer.write_eof()
        await self.linger()

    async def linger(self) -> None:
        """Closing on a body that is still coming would reset the connection and lose the reply."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.reader.read(CHUNK_BYTES):
                    pass


def headers_without(message: Head, dropped: Set[bytes]) -> Headers:
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped = {*dropped, b"content-length"}  # With both, the two ends could disagree on where the body ends.
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


def _connection(role: Any) -> h11.Connection:
    return h11.Connection(role, max_incomplete_event_size=_MAX_HEAD_BYTES)


def _printable(text: str) -> str:
    return "".join(letter if " " <= letter <= "~" else "?" for letter in text)
