"""Read, write and delete files for a caller. Relative paths start at the home folder."""

from __future__ import annotations

import asyncio
import errno
import os
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

from sandlot_guest.files import tree_edits
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.files.patterns import as_text
from sandlot_guest.files.uploads import accepting_body
from sandlot_protocol.archives.staging import make_folders
from sandlot_protocol.framing import CHUNK_BYTES, Channel, Frame, Refusal
from sandlot_protocol.time_slices import Steps, in_turns, to_the_end

Chunk = TypeVar("Chunk", bytes, memoryview)

HOME = "/workspace"
ROOTS = ("/", HOME, "/tmp")
_CHECK_DISK_EVERY = 4 * 1024 * 1024
_SHOWN_PATH_CHARACTERS = 1000
_appending = asyncio.Lock()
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


def tidy(path: str) -> str:
    """An absolute path with no needless steps. A `..` stays, since it may follow a link."""
    return "/" + "/".join(step for step in resolve(path).split("/") if step not in ("", "."))


def beside(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".sandlot-{os.urandom(8).hex()}")


@contextmanager
def naming(path: str, *, inner: bool = False) -> Iterator[None]:
    """With `inner`, an error names the file inside the folder that it is about."""
    try:
        yield
    except ConnectionError:
        raise
    except OSError as error:
        if inner and isinstance(about := error.filename2 or error.filename, str) and "/.sandlot-" not in about:
            path = as_text(about)
        code = _CODES.get(error.errno or 0, "wrong_file_kind")
        if len(path) > _SHOWN_PATH_CHARACTERS:  # The reason comes after it, and messages are cut short.
            path = f"{path[:100]}...{path[-100:]}"
        raise Refusal(code, f"{path}: {error.strerror or error}") from None


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise failure(errno.EISDIR)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def reopen_home() -> None:
    """Its owner can close it, as `chmod -R 644 .` does, and then nothing could be started or saved."""
    if not os.access(HOME, os.R_OK | os.X_OK):
        with suppress(OSError):
            os.chmod(HOME, os.stat(HOME).st_mode | 0o700)


def folder(path: str) -> str:
    reopen_home()
    path = resolve(path)
    with naming(path):
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise failure(errno.ENOTDIR)
        if not os.access(path, os.X_OK):
            raise failure(errno.EACCES)
    return path


def open_regular(path: str) -> BinaryIO:
    _require_regular(os.stat(path).st_mode)
    # Non-blocking, in case the file has just been swapped for a FIFO.
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


async def send(channel: Channel, path: str, offset: int = 0) -> None:
    path = resolve(path)
    with naming(path), open_regular(path) as file:
        if offset:
            file.seek(offset)
        await channel.send_message({})
        while chunk := file.read(CHUNK_BYTES):
            await channel.send(Frame.DATA, chunk)
            await asyncio.sleep(0)
    await channel.send(Frame.DATA, b"")


async def receive(channel: Channel, path: str, disk: DiskMeter, append: bool = False) -> None:
    path = resolve(path)
    with naming(path), (_scratch_file if append else replacing)(path) as file:
        async with accepting_body(channel) as body:
            async for chunk in within(disk, body):
                file.write(chunk)
        size = file.tell()
        if append:  # Nothing is added until all of it has come.
            async with _appending:
                await to_the_end(_append(file, path))
    await channel.send_message({"size": size})


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Write beside the target and rename, so that a failure leaves the old file whole."""
    target = _target(path)
    mode = _prepare(target)
    partial = beside(target)
    try:
        with open(partial, "xb") as file:
            yield file
        if mode is not None:
            os.chmod(partial, mode)
        os.replace(partial, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise


@contextmanager
def _scratch_file(path: str) -> Iterator[BinaryIO]:
    target = _target(path)
    _prepare(target)
    partial = beside(target)
    with open(partial, "x+b") as file:
        try:
            yield file
        finally:
            os.unlink(partial)


def _append(addition: BinaryIO, path: str) -> Steps[None]:
    addition.seek(0)
    with open(path, "ab", buffering=0) as file:
        length = file.tell()
        try:
            while chunk := addition.read(CHUNK_BYTES):
                while chunk := chunk[file.write(chunk) :]:
                    pass
                yield
        except OSError:
            file.truncate(length)
            raise


def _target(path: str) -> str:
    if path.endswith("/"):
        raise failure(errno.EISDIR)
    return os.path.realpath(path)


def _prepare(target: str) -> int | None:
    """Make the parent folders; return the permissions of the file that is being replaced."""
    try:
        mode = os.stat(target).st_mode
    except FileNotFoundError:
        make_folders(os.path.dirname(target))
        return None
    _require_regular(mode)
    if not os.access(target, os.W_OK):
        raise failure(errno.EACCES)
    return stat.S_IMODE(mode)


async def within(disk: DiskMeter, chunks: AsyncIterator[Chunk]) -> AsyncIterator[Chunk]:
    unchecked = _CHECK_DISK_EVERY
    async for chunk in chunks:
        yield chunk
        unchecked += len(chunk)
        if unchecked >= _CHECK_DISK_EVERY:
            unchecked = 0
            if await disk.used() > disk.limit:
                raise failure(errno.ENOSPC)


async def delete(channel: Channel, path: str, recursive: bool) -> None:
    path = resolve(path)
    with naming(path, inner=True):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
        elif os.path.realpath(path) in ROOTS:
            raise failure(errno.EPERM)
        elif recursive:
            await in_turns(tree_edits.remove(path), channel)
        else:
            os.rmdir(path)
