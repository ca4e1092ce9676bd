"""Our end of a WebSocket to a server in a sandbox. The library bounds a message's bytes, but not its frames."""

import asyncio
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.frames import Frame, Opcode
from websockets.protocol import Event

from sandlot_core import buffers

_SLICE_BYTES = 2048
_FRAMES_PER_TURN = 64
_MAX_FRAGMENTS = 100_000
_MAX_UNREAD_PONGS = 1000


class InnerSocket(ClientConnection):
    """One read can hold 100,000 frames, so they are parsed a few at a time, with turns for other work between."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._holding = buffers.current()
        self._backlog = bytearray()
        self._next_turn: asyncio.Handle | None = None
        self._frames = self._fragments = self._unread_pongs = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.recv_messages.resume = self._parse_soon

    def data_received(self, data: bytes) -> None:
        if self._holding:  # A message is gathered whole, so it counts against the tenant's `buffers` as it comes.
            self._holding.add(len(data))
            if self._holding.is_over:
                self.transport.abort()
                return
        self._backlog += data
        self._parse()

    def _parse_soon(self) -> None:
        self._next_turn = self._next_turn or self.loop.call_soon(self._parse)

    def _parse(self) -> None:
        self._next_turn, self._frames = None, 0
        while self._backlog and self._frames < _FRAMES_PER_TURN and not self.transport.is_closing():
            piece = bytes(self._backlog[:_SLICE_BYTES])
            del self._backlog[:_SLICE_BYTES]
            super().data_received(piece)
        if self.protocol.parser_exc:
            self.transport.abort()  # The library would go on reading until the server chose to hang up.
        if self.transport.is_closing() or self.recv_messages.paused:
            return
        if self._backlog:
            self.transport.pause_reading()
            self._parse_soon()
        else:
            self.transport.resume_reading()

    def process_event(self, event: Event) -> None:
        self._frames += 1
        if isinstance(event, Frame):
            if event.opcode is Opcode.PING:
                self._unread_pongs = self._unread_pongs + 1 if self.paused else 0
            elif event.opcode is not Opcode.PONG:
                self._fragments = 0 if event.fin else self._fragments + 1
        if self._fragments > _MAX_FRAGMENTS or self._unread_pongs > _MAX_UNREAD_PONGS:
            self.transport.abort()
        else:
            super().process_event(event)
