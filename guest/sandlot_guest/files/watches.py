"""Watches of folders. Each has a queue of changes, which one connection follows, or which callers take by its id."""

from __future__ import annotations

import asyncio
import json
import os
import time
from collections import deque
from contextlib import suppress

from sandlot_guest.files import changes, owners, paths
from sandlot_guest.files.entries import Describer
from sandlot_guest.files.patterns import as_text
from sandlot_protocol.decoding import MAX_DOCUMENT_BYTES
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import CHUNK_BYTES, Channel
from sandlot_protocol.messages.files import Change, ChangeKind, Changes, WatchFolder, Watching
from sandlot_protocol.tasks import spawn
from sandlot_protocol.time_slices import Steps, run_in_slices

_MAX_WATCHES = 64
_QUEUE_BYTES, _BYTES_PER_CHANGE = 4 * 1024 * 1024, 128
_ABANDONED_SECONDS = 3600
_KEEP_ALIVE_SECONDS = 1
# Events that come close together are read together, which costs the sandbox far fewer system calls.
_GATHER_SECONDS = 0.02


class Watch:
    def __init__(self, request: WatchFolder) -> None:
        self.root = paths.normalize(paths.folder(owners.locate(request.path, request.user)))
        self.has_news = asyncio.Event()
        self.taken_at = time.monotonic()
        self._with_entries = request.entries
        self._queue: deque[tuple[ChangeKind, str]] = deque()
        self._room = _QUEUE_BYTES
        self._end: Refusal | None = None
        self._lock = asyncio.Lock()
        with paths.errors_as_refusals(self.root):
            self._reader = changes.ChangeReader(self.root, self._put, recursive=request.recursive)

    async def start(self, caller: Channel) -> None:
        await run_in_slices(self._reader.start(), caller)
        self._listen()

    async def take(self, room: int) -> Changes:
        """The oldest changes, in about that many bytes. If the watch has ended and none are left, it raises why."""
        await self._read()
        async with self._lock:
            self.taken_at = time.monotonic()
            if self._end and not self._queue:
                raise Refusal(self._end.code, str(self._end))
            items = await run_in_slices(self._describe(room)) if self._queue else []
            if not (self._queue or self._end):
                self.has_news.clear()
            return Changes(items=items)

    async def close(self) -> None:
        async with self._lock:
            self._stop(_unknown())

    def _listen(self) -> None:
        if not self._end:
            asyncio.get_running_loop().add_reader(self._reader.source.fd, self._on_readable)

    def _on_readable(self) -> None:
        async def read() -> None:
            await self._read()
            await asyncio.sleep(_GATHER_SECONDS)
            self._listen()

        asyncio.get_running_loop().remove_reader(self._reader.source.fd)
        spawn("read changes", read())

    async def _read(self) -> None:
        async with self._lock:
            try:
                if not self._end:
                    await run_in_slices(self._reader.read())
            except Refusal as refusal:
                self._stop(refusal)

    def _stop(self, why: Refusal) -> None:
        if not self._end:
            self._end = why.with_traceback(None)
            self.has_news.set()
            asyncio.get_running_loop().remove_reader(self._reader.source.fd)
            self._reader.source.close()

    def _put(self, kind: ChangeKind, name: str) -> None:
        if self._queue and self._queue[-1] == (kind, name):
            return
        if self._room < 0:
            raise changes.overflow(self.root)
        self._room -= _BYTES_PER_CHANGE + len(name)
        self._queue.append((kind, name))
        self.has_news.set()

    def _describe(self, room: int) -> Steps[list[Change]]:
        items, describer = [], Describer() if self._with_entries else None
        while self._queue and room > 0:
            kind, name = self._queue.popleft()
            self._room += _BYTES_PER_CHANGE + len(name)
            path = os.path.join(self.root, name)
            items.append(change := Change(kind=kind, path=as_text(path), name=as_text(name)))
            if describer and kind not in ("remove", "rename"):
                with suppress(OSError):
                    change.entry = describer.describe(path)
            room -= len(json.dumps(change.to_json())) + len(", ")
            yield
        return items


class Watches:
    def __init__(self) -> None:
        self._watches: dict[str, Watch] = {}

    async def serve(self, channel: Channel, request: WatchFolder) -> None:
        if len(self._watches) >= _MAX_WATCHES:
            raise Refusal("too_many_watches", f"A sandbox can have {_MAX_WATCHES} watches. Stop one.")
        watch_id, is_kept = os.urandom(8).hex(), False
        watch = self._watches[watch_id] = Watch(request)
        try:
            await watch.start(channel)
            await channel.reply(request, Watching(id=watch_id, path=as_text(watch.root)))
            if is_kept := request.polled:
                self._end_if_abandoned(watch_id)
            else:
                await _stream(channel, watch)
        finally:
            if not is_kept:
                await self.end(watch_id)

    async def take(self, watch_id: str) -> Changes:
        if not (watch := self._watches.get(watch_id)):
            raise _unknown()
        return await watch.take(MAX_DOCUMENT_BYTES // 2)

    async def end(self, watch_id: str) -> None:
        if watch := self._watches.pop(watch_id, None):
            await watch.close()

    def _end_if_abandoned(self, watch_id: str) -> None:
        if not (watch := self._watches.get(watch_id)):
            return
        if (left := watch.taken_at + _ABANDONED_SECONDS - time.monotonic()) > 0:
            asyncio.get_running_loop().call_later(left, self._end_if_abandoned, watch_id)
        else:
            spawn("end a watch", self.end(watch_id))


async def _stream(channel: Channel, watch: Watch) -> None:
    hang_up = asyncio.ensure_future(channel.closed_by_peer())
    hang_up.add_done_callback(lambda _: watch.has_news.set())
    try:
        while not hang_up.done():
            await channel.send_message(await watch.take(CHUNK_BYTES // 4))
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(watch.has_news.wait(), _KEEP_ALIVE_SECONDS)
    finally:
        hang_up.cancel()
        await asyncio.wait([hang_up])  # A refusal is followed by a read of its own.


def _unknown() -> Refusal:
    why = "It was stopped, its sandbox was paused, or its changes were not asked for within an hour"
    return Refusal("watch_not_found", f"There is no such watch. {why}.")
