"""Answer questions about files: what one is, what a folder holds, which fit a pattern, which hold some text."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress

from sandlot_guest.files import entries, owners, paths, patterns
from sandlot_guest.processes.children import Child
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_protocol.decoding import MAX_DOCUMENT_BYTES, decode
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Frame
from sandlot_protocol.messages.files import (
    FileEntries,
    FileEntry,
    GlobFiles,
    ListFolder,
    SearchFiles,
    SearchMatch,
    SearchMatches,
    StatPath,
)
from sandlot_protocol.time_slices import Steps, run_in_slices

_WALK_SECONDS = 20
_START_SECONDS = 10
_ROOM_BYTES = MAX_DOCUMENT_BYTES // 2
_PLAIN_FOLDERS = re.compile(r"(?:[^*?\[{/]*/)*")


def stat(request: StatPath) -> FileEntry:
    path = paths.normalize(owners.locate(request.path, request.user))
    with paths.errors_as_refusals(path):
        return entries.describe(path)


async def listing(request: ListFolder) -> FileEntries:
    pattern = "{" + ",".join("/".join("*" * level) for level in range(1, request.depth + 1)) + ",}"
    return await _collect(paths.folder(owners.locate(request.path, request.user)), pattern, request)


async def glob(request: GlobFiles) -> FileEntries:
    root, pattern = paths.folder(request.path), request.pattern.rstrip("/")
    # Going straight to the folders that it names lets a pattern start with /, ~, .. or a link.
    plain = match[0] if (match := _PLAIN_FOLDERS.match(pattern)) else ""
    root = paths.resolve(plain) if plain.startswith("~/") else os.path.join(root, plain)
    if not os.path.isdir(root):
        return FileEntries(entries=[], truncated=False)
    return await _collect(root, pattern[len(plain) :], request)


async def _collect(root: str, pattern: str, request: ListFolder | GlobFiles) -> FileEntries:
    root, exclude = paths.normalize(root), request.exclude if isinstance(request, GlobFiles) else ()
    try:
        walk = patterns.Walk(root, pattern, hidden=request.hidden, seconds=_WALK_SECONDS, exclude=exclude)
    except ValueError as error:
        raise Refusal("invalid_request", f"The pattern cannot be used: {error}.") from None

    def collect() -> Steps[FileEntries]:
        found: list[FileEntry] = []
        room, describer = _ROOM_BYTES, entries.Describer()
        for place, entry, fits in walk:
            yield
            if not fits:
                continue
            if len(found) == request.limit or room < 0:
                return FileEntries(entries=found, truncated=True)
            with suppress(OSError):
                found.append(describer.describe(place.path(entry.name), place.fd))
                room -= len(json.dumps(vars(found[-1])))
        return FileEntries(entries=found, truncated=walk.truncated)

    with paths.errors_as_refusals(root):
        return await run_in_slices(collect())


async def search(request: SearchFiles, start_worker: Callable[[], Child]) -> SearchMatches:
    path = paths.normalize(request.path)
    with paths.errors_as_refusals(path):
        if os.path.isdir(path):
            os.scandir(path).close()
        else:
            paths.open_regular(path).close()
    try:
        worker = start_worker()
    except OSError as error:
        raise Refusal("cannot_start_process", f"The search cannot start: {error.strerror}.") from None
    worker.order(json.dumps({**request.to_json(), "path": path}).encode())
    matches: list[SearchMatch] = []
    try:
        await asyncio.wait_for(worker.outputs[Frame.REPORT].ready(), _START_SECONDS)
        reading = _read_matches(worker.outputs[Frame.REPORT], matches, request.limit)
        truncated = await asyncio.wait_for(reading, request.timeout_seconds)
    except asyncio.TimeoutError:
        truncated = True
    finally:
        worker.discard()
    return SearchMatches(matches=matches, truncated=truncated)


async def _read_matches(pipe: ReadEnd, matches: list[SearchMatch], limit: int) -> bool:
    """Return whether there may be more."""
    rest, room = b"", _ROOM_BYTES
    while not pipe.closed:
        await pipe.ready()
        *lines, rest = (rest + pipe.take()).split(b"\n")
        for line in filter(None, lines):
            found = json.loads(line)
            if "invalid" in found:
                raise Refusal("invalid_request", f"The pattern cannot be used: {found['invalid']}.")
            if "truncated" in found:
                return bool(found["truncated"])
            if len(matches) == limit or (room := room - len(line)) < 0:
                return True
            matches.append(decode(SearchMatch, found))
    return True
