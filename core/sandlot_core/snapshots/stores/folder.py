"""Snapshots as files, at FOLDER/NAMESPACE/NAME."""

import asyncio
import fcntl
import os
import shutil
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, ParamSpec, TypeVar

from sandlot_core.snapshots.stores.base import NotStored, SnapshotStore, StoreFailed
from sandlot_core.snapshots.stores.names import is_name, path_of

P = ParamSpec("P")
T = TypeVar("T")
_CHUNK_BYTES = 1024 * 1024
# For one step, such as the fsync of a large file. A network volume that is unreachable never answers.
_STEP_SECONDS = 300


class FolderStore(SnapshotStore):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # No namespace can have this name.
        self._partial = folder / ".partial"

    async def put(self, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> None:
        target = self._folder / path_of(namespace, name)
        async with _DiskThread() as disk:
            await disk.do(self._sweep)
            file, path = await disk.do(self._begin, disk.undo)
            async for chunk in chunks:
                await disk.do(file.write, chunk)
            await disk.do(_commit, file, path, target)

    async def get(self, namespace: str, name: str) -> AsyncGenerator[bytes, None]:
        path = self._folder / path_of(namespace, name)
        async with _DiskThread() as disk:
            file = await disk.do(_open, path, disk.undo)
            while chunk := await disk.do(file.read, _CHUNK_BYTES):
                yield chunk

    async def delete(self, namespace: str, name: str) -> None:
        async with _DiskThread() as disk:
            await disk.do((self._folder / path_of(namespace, name)).unlink, missing_ok=True)

    async def sizes(self, namespace: str) -> dict[str, int]:
        async with _DiskThread() as disk:
            # Whoever lists is looking for what to delete, and may never write again.
            await disk.do(self._sweep)
            return await disk.do(_sizes, self._folder / path_of(namespace))

    async def free_bytes(self) -> float:
        async with _DiskThread() as disk:
            await disk.do(_make_folder, self._folder)
            return (await disk.do(shutil.disk_usage, self._folder)).free

    def _begin(self, undo: ExitStack) -> tuple[BinaryIO, Path]:
        _make_folder(self._partial)
        while True:
            descriptor, name = tempfile.mkstemp(dir=self._partial)
            file, path = undo.enter_context(os.fdopen(descriptor, "wb")), Path(name)
            undo.callback(path.unlink, missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_EX)
            # A sweep may have come before the lock.
            if path.exists():
                return file, path

    def _sweep(self) -> None:
        """A writer holds a lock on its file, so one that is not locked was left by a crash."""
        for name in _entries(self._partial):
            with suppress(FileNotFoundError, BlockingIOError), (self._partial / name).open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (self._partial / name).unlink()


class _DiskThread:
    """One operation's own thread. So `undo` runs after every step, even one whose caller was cancelled."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "snapshots")
        self.undo = ExitStack()

    async def do(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            async with asyncio.timeout(_STEP_SECONDS):
                return await asyncio.wrap_future(self._thread.submit(step, *args, **kwargs))
        except OSError as error:
            raise StoreFailed(f"The folder of snapshots failed: {error.strerror or 'it does not answer'}.") from error

    async def __aenter__(self) -> "_DiskThread":
        return self

    async def __aexit__(self, *_: object) -> None:
        undone = asyncio.wrap_future(self._thread.submit(self._undo))
        self._thread.shutdown(wait=False)
        await asyncio.wait([undone], timeout=5)

    def _undo(self) -> None:
        # Closing a file on a full disk fails as the write did, and that has been reported.
        with suppress(OSError):
            self.undo.close()


def _open(path: Path, undo: ExitStack) -> BinaryIO:
    try:
        return undo.enter_context(path.open("rb"))
    except FileNotFoundError:
        raise NotStored(f'The store has no snapshot "{path.name}".') from None


def _commit(file: BinaryIO, path: Path, target: Path) -> None:
    file.flush()
    os.fsync(file.fileno())
    _make_folder(target.parent)
    path.replace(target)
    _sync_folder(target.parent)


def _entries(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _sizes(folder: Path) -> dict[str, int]:
    sizes = {}
    for name in filter(is_name, _entries(folder)):
        with suppress(FileNotFoundError):
            sizes[name] = (folder / name).stat().st_size
    return sizes


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
