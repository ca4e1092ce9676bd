"""uvicorn's protocols, with bounds on what a connection can hold before any route sees it."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

# Between requests. Google's load balancer reuses a connection for 600 s, and answers 502 if we close it just then.
KEEP_ALIVE_SECONDS = 620
# Of a WebSocket. CDP clients allow about this much, and a screenshot is one message.
MAX_MESSAGE_BYTES = 256 * 1024 * 1024
# For a new connection's first request, and for the rest of a request that has begun.
_REQUEST_SECONDS = 75
_MAX_HEAD_BYTES = 128 * 1024
_MAX_PIPELINED = 16
_HEAD_TOO_LARGE = b"HTTP/1.1 431 Request Header Fields Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class ConnectionLimit:
    """A server's connections that have no request in progress, the one that has waited longest first."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._waiting: dict[asyncio.Transport, asyncio.TimerHandle] = {}

    def join(self, transport: asyncio.Transport, seconds: float) -> None:
        self.leave(transport)
        self._waiting[transport] = asyncio.get_running_loop().call_later(seconds, self._drop, transport)

    def leave(self, transport: asyncio.Transport) -> None:
        if timer := self._waiting.pop(transport, None):
            timer.cancel()

    def make_room(self) -> None:
        """Refusing the newest instead would let anyone block all others, by connecting and sending nothing."""
        self._drop(next(iter(self._waiting)))

    def _drop(self, transport: asyncio.Transport) -> None:
        self.leave(transport)
        transport.abort()


class BoundedHttp(HttpToolsProtocol):
    def __init__(self, limit: ConnectionLimit, **options: Any) -> None:
        super().__init__(**options)
        self._limit = limit
        self._head_bytes = 0
        self._requests = 0
        self._is_between_requests = False
        self._inner_app, self.app = self.app, self._serve

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer()
        if len(self.connections) > self._limit.most:
            self._limit.make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._limit.leave(self.transport)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.transport.write(_HEAD_TOO_LARGE)
            self.transport.close()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._is_between_requests:
            self._is_between_requests = False
            self._restart_timer()

    def on_headers_complete(self) -> None:
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise ValueError("too many requests are waiting on one connection")
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_between_requests = True
        if self.cycle and self.cycle.response_complete:  # It was answered before all of its body had come.
            self._restart_timer()

    def handle_websocket_upgrade(self) -> None:
        self._limit.leave(self.transport)
        super().handle_websocket_upgrade()

    async def _serve(self, *call: Any) -> None:
        self._limit.leave(self.transport)
        self._requests += 1
        try:
            await self._inner_app(*call)
        finally:
            self._requests -= 1
            self._restart_timer()

    def _restart_timer(self) -> None:
        if not self._requests and self in self.connections:
            self._limit.join(self.transport, KEEP_ALIVE_SECONDS if self._is_between_requests else _REQUEST_SECONDS)


class MeteredWebSocket(WebSocketsSansIOProtocol):
    """A message is gathered whole before a route sees it, so its bytes count against the tenant's `buffers` here."""

    _early_bytes = 0

    def data_received(self, data: bytes) -> None:
        if holding := getattr(self, "scope", {}).get("state", {}).get("holding"):
            holding.add(len(data))
        else:
            self._early_bytes += len(data)
        if holding.is_over if holding else self._early_bytes > _MAX_HEAD_BYTES:
            self.transport.abort()
        else:
            super().data_received(data)
