"""Read the rest of a request before refusing it.

If a reply comes while Python's SDK is still sending, it drops the connection, and the reason with it.
"""

import asyncio
from contextlib import suppress

from starlette.types import Message, Receive, Send

_MAX_SECONDS = 5


def after_the_body(receive: Receive, send: Send) -> tuple[Receive, Send]:
    has_more = True

    async def noting_the_end() -> Message:
        nonlocal has_more
        message = await receive()
        has_more = message.get("more_body", False)
        return message

    async def sending(message: Message) -> None:
        if message.get("status", 0) >= 400:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MAX_SECONDS):
                    while has_more:
                        await noting_the_end()
        await send(message)

    return noting_the_end, sending
