"""Join a caller's connection to a stream inside the sandbox, such as a port. From then on it carries raw bytes."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import CHUNK_BYTES, Channel
from sandlot_protocol.messages.base import Done


async def to_port(channel: Channel, port: int) -> None:
    # Development servers often listen on just one of the two.
    for host in ("127.0.0.1", "::1"):
        try:
            reader, writer = await asyncio.open_connection(host, port, limit=CHUNK_BYTES)
        except OSError:
            continue
        return await join(channel, reader, writer)
    raise Refusal("port_closed", f"Nothing in the sandbox listens on port {port}.")


async def join(channel: Channel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        await channel.send_message(Done())
        # The caller's first byte says that it has stopped reading frames, so none of ours can be lost in its buffer.
        requests, replies = channel.streams
        if await requests.read(1):
            sending = asyncio.ensure_future(_send(requests, writer))
            try:
                await copy(reader, replies)
            finally:
                sending.cancel()
    finally:
        writer.close()


async def _send(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        await copy(source, sink)
    sink.close()


async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    while chunk := await source.read(CHUNK_BYTES):
        sink.write(chunk)
        await sink.drain()
