"""Frames between a caller and the guest: a kind byte, a four-byte length, then the payload.

A connection carries the handshake, a request message, and that operation's replies. After a request with
`keepAlive`, another may follow.
"""

from __future__ import annotations

import asyncio
import json
import struct
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from enum import IntEnum

from sandlot_protocol.decoding import decode, parse_object
from sandlot_protocol.errors import Refusal, WireError
from sandlot_protocol.messages.base import Done, Json, Message, Query, R, Request

CHUNK_BYTES = 256 * 1024
MAX_REPORT_BYTES = 17 * 1024 * 1024
_GATHERED_BYTES = 64 * 1024
_FRAMES_PER_TURN = 32
HEADER = struct.Struct("!BI")
# A frame of a run's output starts with its place in the stream, so a caller that reattaches sees nothing twice.
OFFSET = struct.Struct("!Q")


class Frame(IntEnum):
    MESSAGE = 1
    DATA = 2  # An empty one ends a body.
    STDOUT = 3
    STDERR = 4
    REPORT = 5  # What a Python worker says about its code, apart from what the code prints.


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._gathered: bytearray | None = None
        self._received = 0

    @property
    def streams(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """For an operation that goes on in raw bytes."""
        return self._reader, self._writer

    def put(self, kind: Frame, payload: bytes) -> None:
        """Queue a frame without waiting for the other side."""
        frame = HEADER.pack(kind, len(payload)) + payload
        if self._gathered is None:
            self._write(frame)
            return
        self._gathered += frame
        if len(self._gathered) >= _GATHERED_BYTES:
            self._write(bytes(self._gathered))
            self._gathered.clear()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Small frames leave together as the block ends, since each write is a slow system call in gVisor."""
        self._gathered = gathered = bytearray()
        try:
            yield
        finally:
            self._gathered = None
            self._write(bytes(gathered))

    @property
    def is_open(self) -> bool:
        return not (self._writer.is_closing() or self._reader.at_eof())

    def require_open(self) -> None:
        if not self.is_open:
            raise WireError("the caller has given up")

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def drain(self) -> None:
        await self._writer.drain()

    async def send(self, kind: Frame, payload: bytes) -> None:
        self.put(kind, payload)
        await self.drain()

    def put_message(self, message: Message) -> None:
        self.put(Frame.MESSAGE, json.dumps(message.to_json()).encode())

    async def send_message(self, message: Message) -> None:
        self.put_message(message)
        await self.drain()

    async def reply(self, request: Request[R], reply: R) -> None:
        """It takes the request so that mypy checks the reply's class."""
        await self.send_message(reply)

    async def reply_with_document(self, request: Query[R], document: R) -> None:
        self.put_message(Done())
        await self.send_body(json.dumps(document.to_json()).encode())

    async def refuse(self, refusal: Refusal) -> None:
        await self.send(Frame.MESSAGE, json.dumps({"refusal": refusal.code, "message": str(refusal)}).encode())

    async def send_data(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            await self.send(Frame.DATA, data[start : start + CHUNK_BYTES])

    async def send_body(self, data: bytes) -> None:
        await self.send_data(data)
        await self.send(Frame.DATA, b"")

    async def receive(self, limit: int = CHUNK_BYTES + OFFSET.size) -> tuple[Frame, bytes]:
        kind, length = await self.receive_header(limit)
        return kind, await self._read(length)

    async def receive_header(self, limit: int) -> tuple[Frame, int]:
        self._received += 1
        if not self._received % _FRAMES_PER_TURN:
            await asyncio.sleep(0)  # Reading never waits while the buffer holds a frame, and it may hold 100,000.
        number, length = HEADER.unpack(await self._read(HEADER.size))
        if length > limit:
            raise WireError(f"a frame of {length} bytes is past the limit of {limit}")
        try:
            return Frame(number), length
        except ValueError:
            raise WireError("a frame is of an unknown kind") from None

    async def receive_payload(self, length: int) -> bytearray:
        """A piece at a time, since reading a long one whole would hold three copies of it."""
        payload = bytearray(length)
        for start in range(0, length, CHUNK_BYTES):
            payload[start : start + CHUNK_BYTES] = await self._read(min(CHUNK_BYTES, length - start))
        return payload

    async def _read(self, count: int) -> bytes:
        try:
            return await self._reader.readexactly(count)
        except asyncio.IncompleteReadError:
            raise WireError("the connection closed") from None

    async def receive_message(self, limit: int = CHUNK_BYTES) -> Json:
        return _json_in(*await self.receive(limit))

    async def receive_as(self, kind: type[R], limit: int = CHUNK_BYTES) -> R:
        return decode(kind, await self.receive_message(limit))

    async def receive_body(self) -> AsyncIterator[bytes]:
        while True:
            kind, payload = await self.receive()
            if kind is not Frame.DATA:
                _json_in(kind, payload)
                raise WireError("a body was cut short")
            if not payload:
                return
            yield payload

    async def closed_by_peer(self) -> None:
        """Wait for the other side to hang up, when it has nothing more to send."""
        try:
            await self._reader.read(1)
        except OSError:
            return

    def close(self) -> None:
        self._writer.close()

    def abort(self) -> None:
        self._writer.transport.abort()


def parse_message(expected: type[R], kind: Frame, payload: bytes) -> R:
    """Return a frame's message, or raise the refusal that it carries."""
    return decode(expected, _json_in(kind, payload))


def _json_in(kind: Frame, payload: bytes) -> Json:
    if kind is not Frame.MESSAGE:
        raise WireError("expected a message")
    return parse_object(payload)
