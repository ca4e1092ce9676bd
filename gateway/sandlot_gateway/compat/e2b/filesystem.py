"""envd's Filesystem service."""

from contextlib import suppress
from typing import Annotated

import pydantic_core
from fastapi import Response
from pydantic import Field

from sandlot.errors import FileKindError, FileMissingError, TooLargeError
from sandlot.models.fields import Path
from sandlot.models.files import MAX_DEPTH, MAX_RESULTS, FileChange, ListRequest, MoveRequest, WatchRequest
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_gateway.compat.e2b.connect import Emit, Message, Stream, StreamRoute, TimeoutMs
from sandlot_gateway.compat.e2b.entries import entry, envd_words
from sandlot_gateway.compat.e2b.errors import AlreadyExistsError
from sandlot_gateway.compat.e2b.target import Opened, RpcAccount
from sandlot_gateway.server import routing
from sandlot_gateway.services import files, watches

router = routing.router("/e2b/filesystem.Filesystem", "E2B")


class OnePath(Body):
    path: Path = "."


class Remove(Body):
    path: Path


class ListDir(OnePath):
    depth: Annotated[int, Field(ge=0)] = 0


class Move(Body):
    source: Path
    destination: Path


class Watch(OnePath):
    recursive: bool = False
    include_entry: bool = False
    allow_network_mounts: bool = False
    """No folder is refused for its kind of mount, so this always holds."""

    def translated(self) -> WatchRequest:
        return WatchRequest(path=self.path, recursive=self.recursive)


class Watcher(Body):
    watcher_id: Annotated[str, Field(max_length=64)]


@router.post("/Stat")
async def e2b_stat(body: OnePath, target: Opened, user: RpcAccount) -> Message:
    with envd_words():
        try:
            return {"entry": entry(await files.stat(target.link, body.path, user=user))}
        except FileKindError as error:  # It is under a file, and `exists` is to give False.
            raise FileMissingError(str(error).replace("Not a directory", "not a directory")) from None


@router.post("/MakeDir")
async def e2b_make_dir(body: OnePath, target: Opened, user: RpcAccount) -> Message:
    with envd_words():
        with suppress(FileMissingError):
            found = await files.stat(target.link, body.path, user=user)
            if (found.resolved_kind or found.kind) == "folder":
                raise AlreadyExistsError(f"{found.path}: the directory already exists")
        return {"entry": entry(await files.mkdir(target.link, body.path, user=user))}


@router.post("/Move")
async def e2b_move(body: Move, target: Opened, user: RpcAccount) -> Message:
    request = MoveRequest(source=body.source, destination=body.destination, overwrite=True)
    with envd_words():
        return {"entry": entry(await files.move(target.link, request, user=user))}


@router.post("/ListDir")
async def e2b_list_dir(body: ListDir, target: Opened, user: RpcAccount) -> Response:
    request = ListRequest(path=body.path, depth=min(body.depth or 1, MAX_DEPTH), limit=MAX_RESULTS)
    with envd_words():
        found = await files.list_folder(target.link, request, user=user)
    levels = [each.path.count("/") for each in found if each.kind == "folder"]
    if found.truncated or (body.depth > MAX_DEPTH and levels and max(levels) - min(levels) + 1 >= MAX_DEPTH):
        limits = f"{MAX_RESULTS:,} entries, 8 MiB or {MAX_DEPTH} levels"
        raise TooLargeError(f"The list of {body.path} would be past {limits}. List a part of it, or run `find`.")
    return _json({"entries": list(map(entry, found))})


@router.post("/Remove")
async def e2b_remove(body: Remove, target: Opened, user: RpcAccount) -> Message:
    with envd_words(), suppress(FileMissingError):
        await files.delete(target.link, body.path, recursive=True, user=user)
    return {}


async def e2b_watch_dir(body: Watch, target: Opened, user: RpcAccount, timeout_ms: TimeoutMs = None) -> Response:
    async def work(emit: Emit) -> None:
        with envd_words():
            following = watches.follow(target.link, body.translated(), entries=body.include_entry, user=user)
            async with following as (_, batches):
                await emit({"start": {}})
                async for changes in batches:
                    for change in changes:
                        await emit({"filesystem": _event(change)})

    return Stream(work, {"keepalive": {}}, timeout_ms)


router.add_api_route("/WatchDir", e2b_watch_dir, methods=["POST"], route_class_override=StreamRoute)


@router.post("/CreateWatcher")
async def e2b_create_watcher(body: Watch, target: Opened, user: RpcAccount) -> Message:
    with envd_words():
        return {"watcherId": await watches.begin(target.link, body.translated(), entries=body.include_entry, user=user)}


@router.post("/GetWatcherEvents")
async def e2b_get_watcher_events(body: Watcher, target: Opened) -> Response:
    return _json({"events": list(map(_event, await watches.take(target.link, body.watcher_id)))})


@router.post("/RemoveWatcher")
async def e2b_remove_watcher(body: Watcher, target: Opened) -> Message:
    await watches.end(target.link, body.watcher_id)
    return {}


def _event(change: FileChange) -> Message:
    event = {"name": change.name, "type": f"EVENT_TYPE_{change.type.upper()}"}
    return {**event, "entry": entry(change.entry)} if change.entry else event


def _json(reply: Message) -> Response:
    """FastAPI would check each of a long list's values first."""
    return Response(pydantic_core.to_json(reply), media_type="application/json")
