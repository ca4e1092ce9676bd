"""Send and receive one file."""

from __future__ import annotations

import asyncio
import errno
import os
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, TypeVar

from sandlot_guest.files import owners, paths
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.files.uploads import accepting_body
from sandlot_protocol.framing import CHUNK_BYTES, Channel, Frame
from sandlot_protocol.messages.base import Done
from sandlot_protocol.messages.files import ReadFile, WriteFile
from sandlot_protocol.time_slices import Steps, run_to_completion

Chunk = TypeVar("Chunk", bytes, memoryview)

REPLACEMENT = ".next"
"""Ends the temporary name of a file that takes the place of another, which a watch could not otherwise tell."""
_CHECK_DISK_EVERY = 4 * 1024 * 1024
_appending = asyncio.Lock()


async def send(channel: Channel, request: ReadFile) -> None:
    path = owners.locate(request.path, request.user)
    with paths.errors_as_refusals(path), paths.open_regular(path) as file:
        if request.offset:
            file.seek(request.offset)
        await channel.send_message(Done())
        while chunk := file.read(CHUNK_BYTES):
            await channel.send(Frame.DATA, chunk)
            await asyncio.sleep(0)
    await channel.send(Frame.DATA, b"")


async def receive(channel: Channel, request: WriteFile, disk: DiskMeter) -> None:
    path, owner = owners.locate(request.path, request.user), owners.Owner(request.user)
    with paths.errors_as_refusals(path), (_scratch_file if request.append else replacing)(path, owner) as file:
        async with accepting_body(channel) as body:
            async for chunk in within_disk_limit(disk, body):
                file.write(chunk)
        if request.append:  # Nothing is added until all of it has come.
            async with _appending:
                await run_to_completion(_append(file, path, owner))
    if request.executable:
        with paths.errors_as_refusals(path):
            mode = stat.S_IMODE(os.stat(path).st_mode)
            os.chmod(path, mode | (mode & 0o444) >> 2)
    await channel.send_message(Done())


@contextmanager
def replacing(path: str, owner: owners.Owner) -> Iterator[BinaryIO]:
    """Write beside the target and rename, so that a failure leaves the old file whole. Its owner and mode stay."""
    target = _target(path)
    old = _prepare(target, owner)
    partial = paths.temporary_sibling(target) + (REPLACEMENT if old else "")
    try:
        with open(partial, "xb") as file:
            yield file
        if old:
            owners.copy_owner(old, partial)
            os.chmod(partial, stat.S_IMODE(old.st_mode))
        else:
            owner.claim(partial)
        os.replace(partial, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial)
        raise


@contextmanager
def _scratch_file(path: str, owner: owners.Owner) -> Iterator[BinaryIO]:
    target = _target(path)
    _prepare(target, owner)
    partial = paths.temporary_sibling(target)
    with open(partial, "x+b") as file:
        try:
            yield file
        finally:
            os.unlink(partial)


def _append(addition: BinaryIO, path: str, owner: owners.Owner) -> Steps[None]:
    addition.seek(0)
    is_new = not os.path.exists(path)
    with open(path, "ab", buffering=0) as file:
        if is_new:
            owner.claim(_target(path))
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
        raise paths.os_error(errno.EISDIR)
    return os.path.realpath(path)


def _prepare(target: str, owner: owners.Owner) -> os.stat_result | None:
    """Make the parent folders; describe the file that is being replaced."""
    try:
        old = os.stat(target)
    except FileNotFoundError:
        owner.make_folders(os.path.dirname(target))
        return None
    paths.require_regular(old.st_mode)
    if not os.access(target, os.W_OK):
        raise paths.os_error(errno.EACCES)
    return old


async def within_disk_limit(disk: DiskMeter, chunks: AsyncIterator[Chunk]) -> AsyncIterator[Chunk]:
    unchecked = _CHECK_DISK_EVERY
    async for chunk in chunks:
        yield chunk
        unchecked += len(chunk)
        if unchecked >= _CHECK_DISK_EVERY:
            unchecked = 0
            if await disk.used() > disk.limit:
                raise paths.os_error(errno.ENOSPC)
