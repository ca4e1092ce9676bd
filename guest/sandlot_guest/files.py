"""Read, write and delete files for a caller. Relative paths start at the home folder."""

from __future__ import annotations

import asyncio
import errno
import os
import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

from sandlot_guest.disk_meter import DiskMeter
from sandlot_guest.wire import CHUNK_BYTES, Channel, Frame, Refusal

HOME = "/workspace"
_CHECK_DISK_EVERY = 4 * 1024 * 1024
_CODES = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "file_not_permitted",
    errno.EPERM: "file_not_permitted",
    errno.EROFS: "file_not_permitted",
    errno.EBUSY: "file_not_permitted",
    errno.ENOSPC: "disk_full",
    errno.ENAMETOOLONG: "invalid_request",
}


def resolve(path: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = "." + path[1:]
    return os.path.join(HOME, path.removeprefix("./"))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        raise
    except OSError as error:
        raise Refusal(_CODES.get(error.errno or 0, "wrong_file_kind"), f"{path}: {error.strerror}") from None


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise _error(errno.EISDIR)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def folder(path: str) -> str:
    path = resolve(path)
    with _naming(path):
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise _error(errno.ENOTDIR)
        if not os.access(path, os.X_OK):
            raise _error(errno.EACCES)
    return path


async def send(channel: Channel, path: str) -> None:
    path = resolve(path)
    with _naming(path):
        _require_regular(os.stat(path).st_mode)
        # Non-blocking, in case the file has just been swapped for a FIFO.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            await channel.send_message({})
            while chunk := file.read(CHUNK_BYTES):
                await channel.send(Frame.DATA, chunk)
                await asyncio.sleep(0)
    await channel.send(Frame.DATA, b"")


async def receive(channel: Channel, path: str, disk: DiskMeter) -> None:
    """Write beside the target and rename, so that a broken upload leaves the old file whole."""
    path = resolve(path)
    with _naming(path):
        if path.endswith("/"):
            raise _error(errno.EISDIR)
        target = os.path.realpath(path)
        mode = _prepare(target)
        partial = os.path.join(os.path.dirname(target), f".sandlot-{os.urandom(8).hex()}")
        try:
            size = await _fill(partial, channel, disk)
            if mode is not None:
                os.chmod(partial, mode)
            os.replace(partial, target)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise
    await channel.send_message({"size": size})


def _prepare(target: str) -> int | None:
    """Make the parent folders; return the permissions of the file that is being replaced."""
    try:
        mode = os.stat(target).st_mode
    except FileNotFoundError:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return None
    _require_regular(mode)
    if not os.access(target, os.W_OK):
        raise _error(errno.EACCES)
    return stat.S_IMODE(mode)


async def _fill(path: str, channel: Channel, disk: DiskMeter) -> int:
    with open(path, "xb") as file:
        await channel.send_message({})
        async for chunk in _within(disk, channel.receive_body()):
            file.write(chunk)
        return file.tell()


async def _within(disk: DiskMeter, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    unchecked = _CHECK_DISK_EVERY
    async for chunk in chunks:
        yield chunk
        unchecked += len(chunk)
        if unchecked >= _CHECK_DISK_EVERY:
            unchecked = 0
            if await disk.used() > disk.limit:
                raise _error(errno.ENOSPC)


async def delete(path: str, recursive: bool) -> None:
    path = resolve(path)
    with _naming(path):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
        elif os.path.realpath(path) in ("/", HOME, "/tmp"):
            raise _error(errno.EPERM)
        elif recursive:
            await asyncio.to_thread(shutil.rmtree, path)
        else:
            os.rmdir(path)
