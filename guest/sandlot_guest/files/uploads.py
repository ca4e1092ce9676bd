"""Take an upload straight from its socket. A stream would copy each byte three times, on the sandbox's CPU."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

from sandlot_protocol.errors import WireError
from sandlot_protocol.framing import CHUNK_BYTES, HEADER, Channel, Frame
from sandlot_protocol.messages.base import Done

_BUFFER_BYTES = 5 * CHUNK_BYTES


@asynccontextmanager
async def accepting_body(channel: Channel) -> AsyncIterator[AsyncIterator[memoryview]]:
    """Tell the caller to begin. Each piece is good only until the next is asked for."""
    transport = cast(asyncio.Transport, channel.streams[1].transport)
    transport.pause_reading()
    try:
        with transport.get_extra_info("socket").dup() as connection:
            connection.setblocking(False)
            await channel.send_message(Done())
            yield _pieces(connection)
    finally:
        transport.resume_reading()


async def _pieces(connection: socket.socket) -> AsyncIterator[memoryview]:
    buffer = memoryview(bytearray(_BUFFER_BYTES + HEADER.size))
    filled = length = 0
    while True:
        # A frame's payload and the next frame's header come in one read.
        await _fill(connection, buffer[filled : filled + length + HEADER.size])
        filled += length
        kind, length = HEADER.unpack_from(buffer, filled)
        if kind != Frame.DATA or length > CHUNK_BYTES:
            raise WireError("a body was cut short")
        if not length or filled + length > _BUFFER_BYTES:
            yield buffer[:filled]
            filled = 0
        if not length:
            return


async def _fill(connection: socket.socket, room: memoryview) -> None:
    await asyncio.sleep(0)  # A sender that keeps ahead would leave no turn to anything else.
    while room:
        if not (count := await asyncio.get_running_loop().sock_recv_into(connection, room)):
            raise WireError("the connection closed")
        room = room[count:]
