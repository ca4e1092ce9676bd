"""Keep a client waiting for a slow reply in JSON, which may begin with any number of blanks."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

# AIO's client gives up after a silent minute, and so do many proxies.
_BEAT_SECONDS = 15


async def patiently(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Once a blank has gone out the status is 200, so the body must tell success from failure."""
    is_open = False

    async def beat() -> None:
        nonlocal is_open
        await asyncio.sleep(_BEAT_SECONDS)
        is_open = True
        headers = [(b"content-type", b"application/json"), (b"x-accel-buffering", b"no")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            await send({"type": "http.response.body", "body": b"\n", "more_body": True})
            await asyncio.sleep(_BEAT_SECONDS)

    async def forward(message: Message) -> None:
        beating.cancel()
        if not (is_open and message["type"] == "http.response.start"):
            await send(message)

    beating = asyncio.create_task(beat())
    try:
        await app(scope, receive, forward)
    finally:
        beating.cancel()
