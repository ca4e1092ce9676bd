"""Put a snapshot in a folder's place. It blocks.

It runs inside a sandbox that has had no call yet, and that gets none unless this succeeds. So a false archive can
harm only the sandbox that it was made for, and a failure needs no undoing.
"""

from __future__ import annotations

import gzip
import io
import os
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from sandlot_guest.files import sparse_files, tree_edits
from sandlot_guest.files.tree_walk import Cursor, TreeWalk
from sandlot_guest.snapshots import RUNS_HEADER
from sandlot_protocol.framing import CHUNK_BYTES
from sandlot_protocol.time_slices import run_blocking

ERRORS = (tarfile.TarError, zlib.error, EOFError, KeyError, ValueError)
"""What a malformed snapshot raises, besides `OSError`."""


class _Source(io.RawIOBase):
    def __init__(self, read: Callable[[], bytes]) -> None:
        self._read = read
        self._rest = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._read())
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def unpack(root: str, read: Callable[[], bytes]) -> list[str]:
    return read_archive(read, partial(_replace_content, root))


def read_archive(read: Callable[[], bytes], take: Callable[[tarfile.TarFile], None]) -> list[str]:
    """Returns the ids of the runs that it names. `read` gives nothing at the end."""
    with gzip.GzipFile(fileobj=_Source(read)) as plain:
        with tarfile.open(fileobj=plain, mode="r|", bufsize=CHUNK_BYTES) as archive:
            run_ids = first.pax_headers.get(RUNS_HEADER, "").split() if (first := archive.next()) else []
            take(archive)
        while plain.read(CHUNK_BYTES):
            pass  # Its checksum is at its end.
    return run_ids


def members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]
        yield member


def modified(member: tarfile.TarInfo) -> int:
    """In nanoseconds."""
    return int(member.pax_headers["mtime"].replace(".", ""))


def _replace_content(root: str, archive: tarfile.TarFile) -> None:
    empty(root)
    fill(root, members(archive), archive)


def empty(root: str) -> None:
    """It may hold the image's files, the new browser's profile, or those of an attempt that was cut short."""
    run_blocking(tree_edits.empty(root, force=True))


def fill(root: str, wanted: Iterable[tarfile.TarInfo], archive: tarfile.TarFile) -> None:
    folders: dict[int, tuple[int, int]] = {}
    with Cursor(root) as originals, Cursor(root) as here:
        for member in wanted:
            make(here, name := go_to(here, member.name), member, archive, originals)
            if member.isdir():
                folders[os.lstat(name, dir_fd=here.fd).st_ino] = member.mode, modified(member)
            else:
                finish(here, name, None if member.issym() else member.mode, modified(member))
    # Folders come last, since a closed one could not be filled, and filling one changes its time.
    with TreeWalk(root) as walk:
        for name, is_folder, _ in walk:
            if is_folder and (saved := folders.get(os.lstat(name, dir_fd=walk.fd).st_ino)):
                walk.enter(name, partial(finish, walk, name, *saved))


def go_to(cursor: Cursor, path: str) -> str:
    """To the path's folder. Returns its name there."""
    *steps, name = path.split("/")
    cursor.go(steps)
    return name


def make(here: Cursor, name: str, member: tarfile.TarInfo, archive: tarfile.TarFile, originals: Cursor) -> None:
    if member.isdir():
        os.mkdir(name, 0o700, dir_fd=here.fd)
    elif member.issym():
        os.symlink(member.linkname, name, dir_fd=here.fd)
    elif member.islnk():
        original = go_to(originals, member.linkname)
        os.link(original, name, src_dir_fd=originals.fd, dst_dir_fd=here.fd, follow_symlinks=False)
    elif member.isfifo():
        os.mkfifo(name, dir_fd=here.fd)
    elif content := archive.extractfile(member):
        with open(name, "xb", opener=partial(os.open, mode=0o600, dir_fd=here.fd)) as file:
            run_blocking(sparse_files.copy(content, file))


def finish(here: Cursor, name: str, mode: int | None, time: int) -> None:
    if mode is not None:
        os.chmod(name, mode, dir_fd=here.fd)
    os.utime(name, ns=(time, time), dir_fd=here.fd, follow_symlinks=False)
