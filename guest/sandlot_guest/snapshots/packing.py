"""Write a folder as a snapshot. It takes files as it finds them, since they may be changing."""

from __future__ import annotations

import os
import tarfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial

from sandlot_guest.files.tree_walk import TreeWalk
from sandlot_guest.snapshots import RUNS_HEADER
from sandlot_protocol.archives import writing
from sandlot_protocol.framing import CHUNK_BYTES

_GZIP = 16 + zlib.MAX_WBITS
_FLUSH_BYTES, _SMALLEST_WEIGHT = 64 * CHUNK_BYTES, 4096


Linked = dict[tuple[int, int], str]
"""The name under which each file with several names was sent."""


def pack(root: str, run_ids: Sequence[str]) -> Generator[bytes, None, None]:
    return compressed(folder_pieces(root), run_ids)


def compressed(pieces: Generator[bytes, None, None], run_ids: Sequence[str]) -> Generator[bytes, None, None]:
    """Each step is short, and most give nothing."""
    compressor, pending = zlib.compressobj(1, wbits=_GZIP), bytearray()
    first = tarfile.TarInfo(".")
    first.type, first.mode, first.pax_headers = tarfile.DIRTYPE, 0o755, {RUNS_HEADER: "\n".join(run_ids)}
    pending += compressor.compress(first.tobuf())
    unsent = 0
    with closing(pieces):
        for piece in pieces:
            pending += compressor.compress(piece)
            unsent += max(len(piece), _SMALLEST_WEIGHT)
            # Zeros and headers compress to next to nothing, and the caller takes a long silence for a failure.
            if len(pending) >= CHUNK_BYTES or unsent >= _FLUSH_BYTES:
                yield bytes(pending + compressor.flush(zlib.Z_SYNC_FLUSH))
                pending.clear()
                unsent = 0
            else:
                yield b""
    yield bytes(pending) + compressor.compress(writing.END_OF_ARCHIVE) + compressor.flush()


def folder_pieces(root: str, steps: Sequence[str] = ()) -> Generator[bytes, None, None]:
    """What is in the folder that `steps` lead to, with names that start at `root`."""
    linked: Linked = {}
    with TreeWalk(root) as walk:
        walk.go(steps)
        try:
            for name, _, _ in walk:
                with suppress(FileNotFoundError, NotADirectoryError):
                    info = os.lstat(name, dir_fd=walk.fd)
                    if not (member := member_at(walk, name, info, linked)):
                        continue
                    if member.isdir():
                        yield member.tobuf()
                        _enter(walk, name, member.mode)
                    else:
                        yield from leaf_pieces(walk, name, member, info, linked)
        finally:
            walk.leave_all()


def _enter(walk: TreeWalk, name: str, mode: int) -> None:
    if mode & 0o500 == 0o500:
        walk.enter(name)
        return
    os.chmod(name, mode | 0o500, dir_fd=walk.fd)
    walk.enter(name, partial(_close_again, walk, name, mode))


def _close_again(walk: TreeWalk, name: str, mode: int) -> None:
    with suppress(OSError):
        os.chmod(name, mode, dir_fd=walk.fd)


def member_at(walk: TreeWalk, name: str, info: os.stat_result, linked: Linked) -> tarfile.TarInfo | None:
    if not (member := writing.member_for(walk.inner_path(name), info)):
        return None
    seconds, nanoseconds = divmod(abs(info.st_mtime_ns), 10**9)
    member.pax_headers = {"mtime": f"{'-' * (info.st_mtime_ns < 0)}{seconds}.{nanoseconds:09}"}
    if member.issym():
        member.linkname = os.readlink(name, dir_fd=walk.fd)
    elif member.isreg() and info.st_nlink > 1 and (info.st_dev, info.st_ino) in linked:
        member.type, member.linkname, member.size = tarfile.LNKTYPE, linked[info.st_dev, info.st_ino], 0
    return member


def leaf_pieces(
    walk: TreeWalk, name: str, member: tarfile.TarInfo, info: os.stat_result, linked: Linked
) -> Iterator[bytes]:
    """Of anything but a folder."""
    if not member.isreg():
        yield member.tobuf()
        return
    yield from _file_pieces(walk, name, member)
    if info.st_nlink > 1:
        linked[info.st_dev, info.st_ino] = member.name


def _file_pieces(walk: TreeWalk, name: str, member: tarfile.TarInfo) -> Iterator[bytes]:
    with _readable(walk, name, member.mode):
        # Non-blocking, in case the file has just been swapped for a FIFO.
        handle = os.open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=walk.fd)
    try:
        # A file that shrinks is filled with zeros, because its size has been sent.
        yield from writing.file_pieces(member, lambda count: os.read(handle, count) or bytes(count), name)
    finally:
        os.close(handle)


@contextmanager
def _readable(walk: TreeWalk, name: str, mode: int) -> Iterator[None]:
    if mode & 0o400:
        yield
        return
    os.chmod(name, mode | 0o400, dir_fd=walk.fd)
    try:
        yield
    finally:
        os.chmod(name, mode, dir_fd=walk.fd)
