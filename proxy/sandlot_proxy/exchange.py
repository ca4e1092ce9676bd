"""HTTP/1.1 on one connection, with every size and wait bounded."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import IO

import h11

from sandlot_protocol.egress import HOST_HEADER, SIGNATURE

CHUNK_BYTES = 128 * 1024
IDLE_SECONDS = 900
_MAX_HEAD_BYTES = 64 * 1024
_LINGER_SECONDS = 2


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
        self.http = h11.Connection(role, max_incomplete_event_size=_MAX_HEAD_BYTES)
        self.reader = reader
        self.writer = writer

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
        self.writer.write_eof()
        # Closing on a body that is still coming would reset the connection and lose the reply.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self.reader.read(CHUNK_BYTES):
                    pass


def _printable(text: str) -> str:
    return "".join(letter if " " <= letter <= "~" else "?" for letter in text)
