"""The caller's side of the guest's operations. Every reply is hostile: sizes and waits are bounded here.

It runs outside the sandbox, so it can use `asyncio.timeout`. Python 3.11's `wait_for` drops a cancellation that
comes together with a reply, and a guest that floods us can make sure of that.
"""

from __future__ import annotations

import asyncio
import json
import socket
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from sandlot_protocol.connection_pool import ConnectionPool
from sandlot_protocol.errors import Refusal, WireError
from sandlot_protocol.framing import CHUNK_BYTES, Channel, Frame
from sandlot_protocol.handshake import greet_guest
from sandlot_protocol.messages.base import Done, Download, Json, R, Request, Upload
from sandlot_protocol.messages.control import Describe
from sandlot_protocol.messages.network import OpenTunnel

T = TypeVar("T")

CONNECT_SECONDS = 5.0
# A guest shares its CPU limit with the user's code, so a healthy one can be this slow.
REPLY_SECONDS = 60.0
# An operation that `is_slow`, such as one on many files, gets this long while the guest answers other requests.
SLOW_SECONDS = 3600.0

_pool = ConnectionPool()


def _encode(message: Json) -> bytes:
    return json.dumps(message).encode()


@dataclass(frozen=True)
class Guest:
    """Methods raise `Refusal` when the guest says no, and `OSError` when it cannot be reached or trusted."""

    address: str  # host:port, or unix:PATH
    key: str = field(repr=False)

    @asynccontextmanager
    async def operation(self, request: Request[R], *, is_slow: bool = False) -> AsyncIterator[tuple[Channel, R]]:
        """Send a request; give its channel and the first reply."""
        channel = await _within(CONNECT_SECONDS, self._connect())
        watch = asyncio.ensure_future(self._cut_when_silent(channel)) if is_slow else None
        try:
            await _within(REPLY_SECONDS, greet_guest(channel, self.key))
            yield (
                channel,
                await _within(_reply_seconds(is_slow), _exchange(channel, request, _encode(request.to_json()))),
            )
        except ConnectionError:
            if watch and watch.done():
                raise TimeoutError from None
            raise
        finally:
            channel.abort()
            if watch:
                watch.cancel()

    @asynccontextmanager
    async def repeatable(
        self,
        request: Request[R],
        *,
        on_sent: Callable[[], object] = lambda: None,
        keep_seconds: float = 30,
        encode: Callable[[Json], bytes] = _encode,
    ) -> AsyncIterator[tuple[Channel, R]]:
        """As `operation`, on a connection that is kept for the next one. The block must read every reply.

        `on_sent` is called once the guest may have the request.
        """
        payload = encode({**request.to_json(), "keepAlive": True})
        reply = None
        channel = _pool.take(self)
        try:
            if channel:
                on_sent()
                try:
                    with _abort_if_late(channel):
                        reply = await _exchange(channel, request, payload)
                except ConnectionError:
                    channel.abort()
            if not channel or reply is None:
                channel = await _within(CONNECT_SECONDS, self._connect())
                await _within(REPLY_SECONDS, greet_guest(channel, self.key))
                on_sent()
                reply = await _within(REPLY_SECONDS, _exchange(channel, request, payload))
            yield channel, reply
        except BaseException:
            if channel:
                channel.abort()
            raise
        _pool.keep(self, channel, keep_seconds)

    async def ask(self, request: Request[R], *, is_slow: bool = False) -> R:
        async with self.operation(request, is_slow=is_slow) as (_, reply):
            return reply

    async def ping(self) -> None:
        """Only the handshake, which waits for nothing in the guest. The caller limits the wait for it."""
        channel = await _within(CONNECT_SECONDS, self._connect())
        try:
            await greet_guest(channel, self.key)
        finally:
            channel.abort()

    async def upload(self, request: Upload, body: AsyncIterable[bytes], *, is_slow: bool = False) -> None:
        async with self.operation(request, is_slow=is_slow) as (channel, _):
            last_reply = asyncio.ensure_future(channel.receive_as(Done))
            try:
                async for chunk in body:
                    if last_reply.done():
                        break
                    with _abort_if_late(channel, is_slow):
                        await channel.send_data(chunk)
                channel.put(Frame.DATA, b"")
                await _within(_reply_seconds(is_slow), last_reply)
            finally:
                last_reply.cancel()

    @asynccontextmanager
    async def download(self, request: Download, *, is_slow: bool = False) -> AsyncIterator[AsyncIterator[bytes]]:
        async with self.operation(request, is_slow=is_slow) as (channel, _):
            yield _each_in_time(channel.receive_body())

    async def tunnel(self, port: int) -> socket.socket:
        """A plain socket to a port inside the sandbox. The caller closes it."""
        async with self.operation(OpenTunnel(port=port)) as (channel, _):
            connection: socket.socket = channel.streams[1].get_extra_info("socket").dup()
        connection.setblocking(False)
        try:
            connection.send(b"\0")
        except OSError:
            connection.close()
            raise
        return connection

    async def _cut_when_silent(self, channel: Channel) -> None:
        with suppress(OSError, Refusal):
            while True:
                await asyncio.sleep(REPLY_SECONDS / 4)
                await self.ask(Describe())
        channel.abort()

    async def _connect(self) -> Channel:
        if self.address.startswith("unix:"):
            return Channel(*await asyncio.open_unix_connection(self.address.removeprefix("unix:"), limit=CHUNK_BYTES))
        host, _, port = self.address.rpartition(":")
        if not port.isdecimal():
            raise WireError(f"{self.address!r} is not an address")
        return Channel(*await asyncio.open_connection(host.strip("[]"), int(port), limit=CHUNK_BYTES))


def _reply_seconds(is_slow: bool) -> float:
    return SLOW_SECONDS if is_slow else REPLY_SECONDS


async def _within(seconds: float, work: Awaitable[T]) -> T:
    async with asyncio.timeout(seconds):
        return await work


@contextmanager
def _abort_if_late(channel: Channel, is_slow: bool = False) -> Iterator[None]:
    """Cut the connection if the block takes too long."""
    timer = asyncio.get_running_loop().call_later(_reply_seconds(is_slow), channel.abort)
    try:
        yield
    finally:
        timer.cancel()


async def _exchange(channel: Channel, request: Request[R], payload: bytes) -> R:
    await channel.send(Frame.MESSAGE, payload)
    reply: R = await channel.receive_as(request.reply_type)
    return reply


async def _each_in_time(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await _within(REPLY_SECONDS, anext(chunks, b"")):
        yield chunk
