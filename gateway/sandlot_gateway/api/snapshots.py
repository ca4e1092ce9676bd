"""Take, list, read and delete named snapshots, and download their archives and those of paused sandboxes."""

import logging
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.errors import SandlotError
from sandlot.models.sandboxes import SNAPSHOT_WAIT_SECONDS
from sandlot.models.snapshots import CreateSnapshot, SnapshotInfo, SnapshotList
from sandlot_core.resources.objects import Object, namespace_of
from sandlot_gateway.api.parameters import PAGE, After, Limit, Search, Wait, sort_by
from sandlot_gateway.auth.context import Caller, Fleet
from sandlot_gateway.server import routing
from sandlot_gateway.services.snapshots import archive_of, describe, saved_files

router = routing.router("/api/v1", "Snapshots")
Sort = Annotated[str, sort_by("name", "phase", "template", "sandbox", "createdAt", "expiresAt")]
_GZIP = "application/gzip"
_ARCHIVE = {"content": {_GZIP: {"schema": {"type": "string", "format": "binary"}}}}
_log = logging.getLogger(__name__)


class _Archive(Response):
    """The status waits for the first chunk. A later failure cuts the connection, short of the Content-Length."""

    def __init__(self, owner: Object, fleet: Fleet) -> None:
        headers = {"Content-Length": str(saved_files(owner).size), "X-Content-Type-Options": "nosniff"}
        super().__init__(headers=headers, media_type=_GZIP)
        self._chunks = archive_of(owner, fleet.snapshot_store, fleet.ring)
        self._usage = fleet.usage[namespace_of(owner)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._usage.decryption(), suppress(ClientDisconnect):
            async with aclosing(self._chunks):
                await routing.while_connected(receive, self._forward(send))

    async def _forward(self, send: Send) -> None:
        chunk = await anext(self._chunks, b"")
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        try:
            while chunk:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await anext(self._chunks, b"")
        except SandlotError as error:
            _log.warning("%s", error)
            raise
        await send({"type": "http.response.body"})


@router.post("/sandboxes/{name}/snapshots", status_code=201)
async def take_snapshot(
    name: str,
    body: CreateSnapshot,
    caller: Caller,
    request: Request,
    wait: Wait = SNAPSHOT_WAIT_SECONDS,
    key: routing.IdempotencyKey = None,
) -> SnapshotInfo:
    """Answers once it is stored. If that fails, an older one of that name is as it was. A paused sandbox stays so."""
    taking = caller.snapshots.take(await caller.sandboxes.living(name), body, wait, key)
    return describe(await (taking if key else routing.while_connected(request.receive, taking)))


@router.get("/snapshots")
async def list_snapshots(
    caller: Caller, after: After = "", limit: Limit = PAGE, search: Search = "", sort: Sort = "name"
) -> SnapshotList:
    items, following = caller.snapshots.page(after, limit, search, sort)
    return SnapshotList(items=[describe(item) for item in items], next=following)


@router.get("/snapshots/{name}")
async def read_snapshot(name: str, caller: Caller) -> SnapshotInfo:
    return describe(await caller.snapshots.get(name))


@router.get("/snapshots/{name}/archive", response_class=Response, responses={200: _ARCHIVE})
async def decrypt_snapshot(name: str, caller: Caller) -> Response:
    """Its files, as a gzipped tar archive. A sandbox made it, so unpack it as one that may be hostile."""
    return _Archive(await caller.snapshots.get(name), caller.fleet)


@router.get("/sandboxes/{name}/archive", response_class=Response, responses={200: _ARCHIVE})
async def decrypt_paused_sandbox(name: str, caller: Caller) -> Response:
    """The same for a paused sandbox, which stays paused."""
    known = await caller.sandboxes.get(name)
    # Another replica may have paused it a moment ago.
    return _Archive(await caller.fleet.store.fetch(caller.sandboxes.key(name)) or known, caller.fleet)


@router.delete("/snapshots/{name}", status_code=204)
async def delete_snapshot(name: str, caller: Caller) -> None:
    """Sandboxes that started from it keep their files."""
    await caller.snapshots.delete(name)
