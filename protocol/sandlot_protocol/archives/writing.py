"""Write tar as a stream: a whole folder, or the members that a snapshot is made of."""

from __future__ import annotations

import asyncio
import errno
import os
import stat
import tarfile
from collections.abc import AsyncIterator, Callable, Iterator

from sandlot_protocol.framing import CHUNK_BYTES

END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}


def member_for(name: str, info: os.stat_result) -> tarfile.TarInfo | None:
    """A header with its type, mode and size. None for a socket or a device, which means nothing elsewhere."""
    if stat.S_IFMT(info.st_mode) not in _TYPES:
        return None
    member = tarfile.TarInfo(name)
    member.type, member.mode = _TYPES[stat.S_IFMT(info.st_mode)], stat.S_IMODE(info.st_mode)
    member.size = info.st_size if member.isreg() else 0
    return member


def file_pieces(member: tarfile.TarInfo, read: Callable[[int], bytes], path: str) -> Iterator[bytes]:
    """A file's header, as many bytes as that promises, and the padding. `path` is for the error."""
    yield member.tobuf()
    left = member.size
    while left:
        if not (chunk := read(min(left, CHUNK_BYTES))):
            raise OSError(errno.EIO, "It shrank while it was being read", path)
        left -= len(chunk)
        yield chunk
    yield bytes(-member.size % tarfile.BLOCKSIZE)


async def pack(root: str) -> AsyncIterator[bytes]:
    """What the folder holds, except sockets, pipes and devices. Links stay links."""
    pending = bytearray()
    for piece in _folder_pieces(root):
        pending += piece
        if len(pending) >= CHUNK_BYTES:
            yield bytes(pending)
            pending.clear()
        await asyncio.sleep(0)
    yield bytes(pending) + END_OF_ARCHIVE


def _folder_pieces(root: str) -> Iterator[bytes]:
    folders = [""]
    while folders:
        folder = folders.pop()
        for name in sorted(os.listdir(os.path.join(root, folder))):
            try:
                info = os.lstat(path := os.path.join(root, folder, name))
            except FileNotFoundError:
                continue
            if not (member := member_for(folder + name, info)):
                continue
            member.mtime = int(info.st_mtime)
            if member.isreg():
                with open(path, "rb", opener=_open_nonblocking) as file:
                    yield from file_pieces(member, file.read, path)
            elif member.isdir():
                folders.append(f"{member.name}/")
                yield member.tobuf()
            elif member.issym():
                member.linkname = os.readlink(path).replace(os.sep, "/")
                yield member.tobuf()


def _open_nonblocking(path: str, flags: int) -> int:
    """The file may just have been swapped for a FIFO."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))
