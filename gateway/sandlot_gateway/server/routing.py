"""How every route reads JSON: within the tenant's limits, strictly, and whatever the Content-Type says.

`curl -d` sends a form's Content-Type. A web page can too, but it has no key, and `LoopbackOnly` refuses it where
none is needed.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Header, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

from sandlot_gateway.limits import bodies
from sandlot_gateway.server.problems import MEDIA_TYPE

T = TypeVar("T")
B = TypeVar("B", bound=BaseModel)

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        pattern=r"^[!-.0-~]{1,255}$",
        description="The same key gives the first answer again. Up to 255 visible ASCII characters, with no slash.",
    ),
]


class _JsonRequest(Request):
    value: dict[str, Any]

    async def body(self) -> bytes:
        return b"{}"

    async def json(self) -> Any:
        return self.value


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def with_json(request: Request) -> Response:
            others = [header for header in request.scope["headers"] if header[0] != b"content-type"]
            request.scope["headers"] = [*others, (b"content-type", b"application/json")]
            request = _JsonRequest(request.scope, request.receive)
            request.value = await self.read(request)
            return await handler(request)

        return with_json if self.body_field else handler

    async def read(self, request: Request) -> dict[str, Any]:
        return await bodies.read_object(request)


class RunRoute(JsonRoute):
    """It leaves a large `input` unparsed. Each of its routes that takes one must call `with_input`."""

    async def read(self, request: Request) -> dict[str, Any]:
        body, request.state.large_input = await bodies.read_run(request)
        return body


def with_input(request: Request, body: B) -> B:
    """The body, with the values that were kept from its checks."""
    variables = request.state.large_input
    return body.model_copy(update={"input": variables}) if variables else body


def router(prefix: str, tag: str, route_class: type[APIRoute] = JsonRoute) -> APIRouter:
    failure = {
        "description": "A problem",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
    return APIRouter(prefix=prefix, tags=[tag], route_class=route_class, responses={"4XX": failure, "5XX": failure})


async def while_connected(receive: Receive, work: Awaitable[T]) -> T:
    """Cancel the work if the caller hangs up. The request's body must have been read."""
    async with asyncio.timeout(None) as scope:

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            scope.reschedule(0)

        watcher = asyncio.create_task(watch())
        try:
            return await work
        except asyncio.CancelledError:
            if not scope.expired():
                raise
        finally:
            watcher.cancel()
    raise ClientDisconnect


async def with_body_while_connected(request: Request, work: Callable[[AsyncIterator[bytes]], Awaitable[T]]) -> T:
    """As `while_connected`, for work that reads the request's body itself."""
    is_read = asyncio.Event()

    async def body() -> AsyncIterator[bytes]:
        try:
            async for chunk in request.stream():
                yield chunk
        finally:
            is_read.set()

    async def after_the_body() -> Message:
        await is_read.wait()
        return await request.receive()

    return await while_connected(after_the_body, work(body()))
