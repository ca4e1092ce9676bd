"""The server's side of Connect's streams. A unary call is an ordinary JSON route.

Connect's own library would add a native HTTP client and protobuf to every install, and would read bodies past a
tenant's limits.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated, Any, TypeVar

from fastapi import Header, Request, Response
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.errors import SandlotError, TooLargeError
from sandlot_gateway.compat.e2b import envelopes
from sandlot_gateway.compat.e2b.errors import DeadlineError, connect_error
from sandlot_gateway.limits import bodies
from sandlot_gateway.server import routing
from sandlot_gateway.server.keep_alive import ReplyWriter
from sandlot_protocol.json_limits import TooComplex, check_complexity

B = TypeVar("B", bound=BaseModel)
Message = dict[str, Any]
Emit = Callable[[Message], Awaitable[None]]
TimeoutMs = Annotated[int | None, Header(alias="Connect-Timeout-Ms", gt=0, lt=10**10)]
# The SDKs ask for 50, which is too close to the silent minute after which many proxies give up.
KEEP_ALIVE_SECONDS = 15
_VALUES_PER_MESSAGE = 100


class StreamRoute(routing.JsonRoute):
    """For a call that takes one message and answers with a `Stream`."""

    async def read(self, request: Request) -> dict[str, Any]:
        return await bodies.read_object(request, envelopes.unwrap)


async def messages_in(request: Request, body: AsyncIterator[bytes], kind: type[B]) -> AsyncIterator[B]:
    """For a call that takes a stream. Each message is within the tenant's limit for a body."""
    limit = request.app.state.fleet.usage[request.state.namespace].body_bytes
    async for data in envelopes.unwrap_each(body, limit):
        try:
            check_complexity(data, max_values=_VALUES_PER_MESSAGE)
        except TooComplex as why:
            raise TooLargeError(f"A message has too many parts: {why}.") from None
        yield kind.model_validate_json(data)
        await asyncio.sleep(0)  # One chunk of the body may hold thousands.


class Stream(Response):
    """The messages that `work` emits, and then how it ended. It is cancelled if the caller hangs up."""

    def __init__(self, work: Callable[[Emit], Awaitable[None]], keep_alive: Message, timeout_ms: int | None) -> None:
        super().__init__()
        self._work = work
        self._keep_alive = keep_alive
        self._seconds = timeout_ms and timeout_ms / 1000

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writer = ReplyWriter(send, envelopes.MEDIA_TYPE)
        pings, trailer = asyncio.create_task(self._ping(writer)), {}
        try:
            await routing.while_connected(receive, self._within_deadline(writer))
        except ClientDisconnect:
            return
        except SandlotError as error:
            trailer = {"error": connect_error(scope, error)}
        finally:
            pings.cancel()
        await writer.write(envelopes.last(trailer), last=True)

    async def _within_deadline(self, writer: ReplyWriter) -> None:
        deadline = asyncio.timeout(self._seconds)
        try:
            async with deadline:
                await self._work(lambda message: writer.write(envelopes.wrap(message)))
        except TimeoutError:
            if not deadline.expired():
                raise
            raise DeadlineError(f"The call's timeout of {self._seconds:g} s has passed.") from None

    async def _ping(self, writer: ReplyWriter) -> None:
        while True:
            await asyncio.sleep(KEEP_ALIVE_SECONDS)
            if writer.has_begun:  # The SDKs require `start` first.
                await writer.write(envelopes.wrap(self._keep_alive))
