"""Count what passes between a caller and a route against the tenant's `buffers`."""

import asyncio

from starlette.types import Message, Receive, Send

from sandlot_core.buffers import Holding

STALL_SECONDS = 60.0
_PIECE_BYTES = 512 * 1024
# About what the sockets' buffers hold of a stream, however long it is.
_STREAM_BYTES = 1024 * 1024
_FRAME_HEAD_BYTES = 14


class Stalled(Exception):
    """The caller has stopped reading a reply that is held in memory."""


def frame_size(data: str | bytes) -> int:
    """At least what a WebSocket message took on the wire."""
    return _FRAME_HEAD_BYTES + len(data if isinstance(data, bytes) or data.isascii() else data.encode())


class Meter:
    def __init__(self, holding: Holding, receive: Receive, send: Send, *, may_stream: bool = True) -> None:
        self._holding = holding
        self._receive = receive
        self._send = send
        self._stream_left = _STREAM_BYTES if may_stream else 0
        self._last_frame = 0

    async def receive(self) -> Message:
        # The server counts a WebSocket's bytes as they come. A route is done with one message when it asks for more.
        self._holding.add(-self._last_frame)
        self._last_frame = 0
        message = await self._receive()
        if message["type"] == "websocket.receive":
            self._last_frame = frame_size(message.get("text") or message.get("bytes") or b"")
        elif message.get("more_body"):
            await self._count_streamed(len(message["body"]))
        return message

    async def send(self, message: Message) -> None:
        size = len(message.get("body", b""))
        if size > _PIECE_BYTES:
            await self._send_in_pieces(message)
            return
        if message.get("more_body"):
            await self._count_streamed(size)
        await self._send(message)

    async def _count_streamed(self, size: int) -> None:
        if counted := min(size, self._stream_left):
            self._stream_left -= counted
            await self._holding.take(counted)

    async def _send_in_pieces(self, message: Message) -> None:
        """The server would take it whole, and keep it for as long as the caller chose not to read."""
        body = message["body"]
        self._holding.add(len(body))
        for start in range(0, len(body), _PIECE_BYTES):
            more = message.get("more_body", False) or start + _PIECE_BYTES < len(body)
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    await self._send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": more})
            except TimeoutError:
                raise Stalled from None
        self._holding.add(-len(body))
