"""A sandbox's files, as raw bytes that pass straight through."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.models import fields
from sandlot_core.link import Link
from sandlot_gateway import routing
from sandlot_gateway.api.parameters import BYTES, Linked
from sandlot_guest.wire import Message

router = routing.router("/api/v1/sandboxes/{name}/files", "Files")
FilePath = Annotated[fields.Path, Query(description="A relative path starts at /workspace.")]
_HEADERS = [(b"content-type", b"application/octet-stream"), (b"x-content-type-options", b"nosniff")]


class Download(Response):
    """If it breaks midway the connection is cut, so that no client takes a part for the whole."""

    def __init__(self, link: Link, request: Message) -> None:
        super().__init__()
        self._link = link
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._link.guard(), self._link.guest.download(self._request) as chunks:
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
            with suppress(ClientDisconnect):
                await routing.while_connected(receive, _forward(chunks, send))


async def _forward(chunks: AsyncIterator[bytes], send: Send) -> None:
    async for chunk in chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


@router.get("", response_class=Response, responses={200: BYTES})
async def read_file(path: FilePath, link: Linked) -> Response:
    return Download(link, {"op": "read", "path": path})


@router.put("", status_code=204, openapi_extra={"requestBody": BYTES})
async def write_file(path: FilePath, request: Request, link: Linked) -> None:
    """Makes the parent folders. A broken upload leaves the old file whole."""
    async with link.guard():
        await link.guest.upload({"op": "write", "path": path}, request.stream())


@router.delete("", status_code=204)
async def delete_file(path: FilePath, link: Linked, recursive: bool = False) -> None:
    await link.ask({"op": "delete", "path": path, "recursive": recursive})
