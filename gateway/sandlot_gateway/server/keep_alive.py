"""Keep a slow reply's connection alive by sending blank lines, with which JSON may begin."""

import asyncio
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# AIO's client gives up after a silent minute, and so do many proxies.
_INTERVAL_SECONDS = 15


class ReplyWriter:
    """The first write sends the status 200, so after a blank line only the body can tell success from failure."""

    def __init__(self, send: Send, media_type: str = "application/json") -> None:
        self.has_begun = False
        self._send = send
        self._writing = asyncio.Lock()  # A large write goes out in pieces, and no other may come between them.
        self._media_type = media_type

    async def write(self, data: bytes, *, last: bool = False) -> None:
        async with self._writing:
            await self._write(data, last)

    async def _write(self, data: bytes, last: bool) -> None:
        if not self.has_begun:
            self.has_begun = True
            extent = (b"content-length", b"%d" % len(data)) if last else (b"x-accel-buffering", b"no")
            headers = [(b"content-type", self._media_type.encode()), extent]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def keep_alive(self, until: asyncio.Future[Any], seconds: float, after: asyncio.Event | None = None) -> None:
        """Write a blank line at this interval, but none before `after` is set."""
        while not (await asyncio.wait([until], timeout=seconds))[0]:
            if not after or after.is_set():
                await self.write(b"\n")


async def with_keep_alive(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Call an application that answers in JSON. Its own status and headers are sent only if it answers soon."""
    writer = ReplyWriter(send)
    blank_lines = asyncio.create_task(writer.keep_alive(asyncio.Future(), _INTERVAL_SECONDS))

    async def forward(message: Message) -> None:
        blank_lines.cancel()
        if not (writer.has_begun and message["type"] == "http.response.start"):
            await send(message)

    try:
        await app(scope, receive, forward)
    finally:
        blank_lines.cancel()
