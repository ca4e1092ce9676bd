"""A sandbox's files, and whole folders as tar. Their bytes pass straight through."""

import json
from contextlib import suppress
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.errors import SandlotError
from sandlot.models import fields
from sandlot.models.files import (
    FileInfo,
    FileList,
    FolderRequest,
    GlobRequest,
    ListRequest,
    Matches,
    MoveRequest,
    Replacement,
    ReplaceRequest,
    SearchRequest,
    WatchRequest,
)
from sandlot_core.guests.link import Link
from sandlot_gateway.api.parameters import BYTES, Linked
from sandlot_gateway.server import routing
from sandlot_gateway.server.keep_alive import ReplyWriter
from sandlot_gateway.server.problems import problem
from sandlot_gateway.server.run_replies import NDJSON
from sandlot_gateway.services import files, watches
from sandlot_protocol.messages.files import PackFolder, ReadFile

router = routing.router("/api/v1/sandboxes/{name}/files", "Files")
FilePath = Annotated[
    fields.Path,
    Query(description="A relative path starts at the image's WORKDIR, or else /workspace (/home/NAME with `user`)."),
]
_TAR = "application/x-tar"
_ARCHIVE = {"content": {_TAR: {"schema": {"type": "string", "format": "binary"}}}}


class Download(Response):
    """If it breaks midway the connection is cut, so that no client takes a part for the whole."""

    def __init__(
        self,
        link: Link,
        request: ReadFile | PackFolder,
        media_type: str = "application/octet-stream",
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        self._head = [(b"content-type", media_type.encode()), (b"x-content-type-options", b"nosniff")]
        self._head += [(name.encode(), value.encode()) for name, value in (headers or {}).items()]
        self._link = link
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            await routing.while_connected(receive, self._forward(send))

    async def _forward(self, send: Send) -> None:
        download = self._link.guest.download(self._request, is_slow=isinstance(self._request, PackFolder))
        async with self._link.guard(), download as chunks:
            await send({"type": "http.response.start", "status": 200, "headers": self._head})
            async for chunk in chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})


class WatchReply(Response):
    """The status waits until the watch is in place, so a refusal keeps its own."""

    def __init__(self, link: Link, request: WatchRequest) -> None:
        super().__init__()
        self._link = link
        self._request = request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writer = ReplyWriter(send, NDJSON)
        try:
            with suppress(ClientDisconnect):
                await routing.while_connected(receive, self._forward(writer))
        except SandlotError as error:
            if not writer.has_begun:
                raise
            await writer.write(b'{"type":"error","error":%s}\n' % problem(error).body, last=True)

    async def _forward(self, writer: ReplyWriter) -> None:
        async with watches.follow(self._link, self._request, entries=True) as (path, batches):
            await writer.write(json.dumps({"type": "watching", "path": path}).encode() + b"\n")
            async for changes in batches:
                # In ASCII, since many readers also end a line at U+2028, which a name may hold.
                await writer.write("\n".join(json.dumps(change.to_json()) for change in changes).encode() + b"\n")


@router.get("", response_class=Response, responses={200: BYTES})
async def read_file(path: FilePath, link: Linked) -> Response:
    return Download(link, ReadFile(path=path))


@router.put("", status_code=204, openapi_extra={"requestBody": BYTES})
async def write_file(
    path: FilePath, request: Request, link: Linked, append: bool = False, executable: bool = False
) -> None:
    """Makes the parent folders. A broken upload leaves the old file whole. `executable` lets its readers run it."""
    await files.write_bytes(link, path, request.stream(), append=append, executable=executable)


@router.delete("", status_code=204)
async def delete_file(path: FilePath, request: Request, link: Linked, recursive: bool = False) -> None:
    await routing.while_connected(request.receive, files.delete(link, path, recursive=recursive))


@router.get("/archive", response_class=Response, responses={200: _ARCHIVE})
async def read_folder(path: FilePath, link: Linked) -> Response:
    """What the folder holds. The sandbox makes the archive, so unpack it as one that may be hostile."""
    return Download(link, PackFolder(path=path), _TAR)


@router.put("/archive", status_code=204, openapi_extra={"requestBody": _ARCHIVE})
async def write_folder(path: FilePath, request: Request, link: Linked) -> None:
    """Adds an uncompressed tar archive's files to the folder. A broken upload changes nothing."""
    await routing.with_body_while_connected(request, lambda archive: files.unpack(link, path, archive))


@router.get("/stat")
async def stat_file(path: FilePath, link: Linked) -> FileInfo:
    return await files.stat(link, path)


@router.get("/list")
async def list_folder(query: Annotated[ListRequest, Query()], link: Linked) -> FileList:
    return await files.list_folder(link, query)


@router.get("/glob")
async def glob_files(query: Annotated[GlobRequest, Query()], link: Linked) -> FileList:
    return await files.glob(link, query)


@router.get("/search")
async def search_files(query: Annotated[SearchRequest, Query()], link: Linked) -> Matches:
    return await files.search(link, query)


@router.get("/watch", response_class=Response, responses={200: {"content": {NDJSON: {"schema": {"type": "string"}}}}})
async def watch_folder(query: Annotated[WatchRequest, Query()], link: Linked) -> Response:
    """A line of JSON for each change: `{"type", "path", "name", "entry"}`. Blank lines keep the connection alive.

    The first line is `{"type": "watching", "path"}`, and no change after it is missed. If the watch cannot go on, the
    last line is `{"type": "error", "error": PROBLEM}`.
    """
    return WatchReply(link, query)


@router.post("/mkdir")
async def make_folder(body: FolderRequest, link: Linked) -> FileInfo:
    return await files.mkdir(link, body.path)


@router.post("/move")
async def move_file(body: MoveRequest, request: Request, link: Linked) -> FileInfo:
    return await routing.while_connected(request.receive, files.move(link, body))


@router.post("/replace")
async def replace_text(body: ReplaceRequest, link: Linked) -> Replacement:
    """The file changes all at once, or not at all."""
    return await files.replace(link, body)
