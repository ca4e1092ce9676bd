"""Answer `Save` and `Restore`."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import TypeVar

from sandlot_guest.browser.desktop import Desktop
from sandlot_guest.files import paths
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.image import accounts
from sandlot_guest.image.mounts import Mounts
from sandlot_guest.processes import process_tree
from sandlot_guest.runs.activity import Activity
from sandlot_guest.runs.registry import Runs
from sandlot_guest.snapshots import packing, root_changes, unpacking, user_folders
from sandlot_protocol.constants import ROOT_SNAPSHOT_VERSION, SNAPSHOT_VERSION, USER_SNAPSHOT_VERSION
from sandlot_protocol.errors import Refusal, WireError
from sandlot_protocol.framing import Channel, Frame
from sandlot_protocol.messages.base import Done
from sandlot_protocol.messages.control import Restore, Save

T = TypeVar("T")
# An operator whose node has died never hangs up, and the next one has to get its turn.
_SILENCE_SECONDS = 120
_TOO_LARGE = "The files do not fit within this sandbox's disk limit."


class Snapshots:
    def __init__(
        self,
        activity: Activity,
        runs: Runs,
        disk: DiskMeter,
        desktop: Desktop | None,
        root: Mounts | None,
        after_restore: Callable[[Restore], None],
    ) -> None:
        """`root` is given if the whole file system can change."""
        self._root = root
        self._after_restore = after_restore
        self._activity = activity
        self._runs = runs
        self._disk = disk
        self._desktop = desktop
        self._lock = asyncio.Lock()
        self._is_restored = False

    async def save(self, channel: Channel, request: Save) -> None:
        """With `freeze`, nothing changes from now until the guest is thawed or configured, so no write is left out."""
        async with self._lock:
            channel.require_open()
            if request.freeze:
                await self._send_frozen(channel, request.if_idle_for)
            else:
                await self._send(channel, [])
        await channel.send(Frame.DATA, b"")

    async def restore(self, channel: Channel, request: Restore) -> None:
        fits = {
            SNAPSHOT_VERSION: True,
            ROOT_SNAPSHOT_VERSION: self._root,
            USER_SNAPSHOT_VERSION: accounts.default_home(),
        }
        if not fits.get(request.version):
            raise Refusal("unsupported", "The sandbox's image is older than its snapshot. Rebuild it.")
        async with self._lock:
            channel.require_open()
            if self._is_restored:
                # The operator does not know that it wrote `Running`, and calls may have changed the files since.
                await channel.send_message(Done())
                async for _ in channel.receive_body():
                    pass
            else:
                await self._receive(channel, request)
                self._is_restored = True
        self.thaw()
        await channel.send_message(Done())

    def thaw(self) -> None:
        self._activity.reopen()
        process_tree.thaw()
        if self._desktop:
            self._desktop.open_browser()

    async def _send_frozen(self, channel: Channel, idle_seconds: float | None) -> None:
        was_frozen = self._activity.is_closed
        if idle_seconds and not was_frozen and self._activity.idle_seconds() < idle_seconds:
            raise Refusal("busy", "The sandbox is in use.")
        try:
            await self._freeze()
            await self._send(channel, self._runs.ids)
            channel.require_open()
        except BaseException:
            # The operator may be gone, or may have sent its thaw already. But an earlier save may yet be used.
            if not was_frozen:
                self.thaw()
            raise
        if not self._activity.is_closed:
            raise Refusal("busy", "The sandbox was thawed while its files were being saved.")

    async def _receive(self, channel: Channel, request: Restore) -> None:
        if self._desktop:
            await self._desktop.close_browser()
        await channel.send_message(Done())
        body, loop = channel.receive_body(), asyncio.get_running_loop()

        def read() -> bytes:
            return asyncio.run_coroutine_threadsafe(_unless_silent(anext(body, b"")), loop).result()

        if self._root and request.version == ROOT_SNAPSHOT_VERSION:
            apply = partial(root_changes.apply, mounts=self._root, deletes=not request.is_on_other_image)
            work = partial(unpacking.read_archive, read, apply)
        elif request.version == USER_SNAPSHOT_VERSION:
            work = partial(unpacking.read_archive, read, user_folders.apply)
        else:
            work = partial(unpacking.unpack, paths.HOME, read)
        run_ids = await _in_thread(work)
        await _in_thread(partial(self._after_restore, request))
        used = await self._disk.used()  # Counted now, so that its first run is not blamed for them.
        if request.is_own:
            self._runs.ids_before_pause = dict.fromkeys(run_ids)
        elif used > self._disk.limit:
            raise Refusal("disk_full", _TOO_LARGE)

    async def _freeze(self) -> None:
        await self._activity.close()
        # It may be thawed during either wait.
        if self._desktop and self._activity.is_closed:
            await self._desktop.close_browser()
        if self._activity.is_closed:
            process_tree.freeze()

    async def _send(self, channel: Channel, run_ids: list[str]) -> None:
        """This takes no thread, so that it works with the process table full."""
        await channel.send_message(Done())
        paths.reopen_home()
        if self._root:
            pieces = packing.compressed(root_changes.pieces(self._root), run_ids)
        elif accounts.default_home():
            pieces = packing.compressed(user_folders.pieces(), run_ids)
        else:
            pieces = packing.pack(paths.HOME, run_ids)
        with paths.errors_as_refusals(paths.HOME, inner=True), closing(pieces):
            for piece in pieces:
                if piece:
                    await _unless_silent(channel.send_data(piece))
                await asyncio.sleep(0)


async def _unless_silent(step: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(step, _SILENCE_SECONDS)
    except asyncio.TimeoutError:
        raise WireError("the caller is silent") from None


async def _in_thread(work: Callable[[], T]) -> T:
    try:
        with paths.errors_as_refusals(paths.HOME, inner=True):
            return await asyncio.to_thread(work)
    except Refusal as refusal:
        raise (Refusal("disk_full", _TOO_LARGE) if refusal.code == "disk_full" else refusal) from None
    except RuntimeError:
        raise Refusal("cannot_start_process", "The sandbox is at its process limit.") from None
    except unpacking.ERRORS as error:
        raise Refusal("invalid_request", f"The snapshot cannot be read: {error}.") from None
