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
from collections.abc import Callable
from functools import partial
from typing import Any

from sandlot_guest.files import sparse_files, tree_edits
from sandlot_guest.files.tree_walk import Cursor, TreeWalk
from sandlot_guest.snapshots import RUNS_HEADER
from sandlot_protocol.framing import CHUNK_BYTES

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
    """Returns the ids of the runs that it names. `read` gives nothing at the end."""
    for _ in tree_edits.empty(root, force=True):
        pass  # Of the new browser's profile, or of an attempt that was cut short.
    folders: dict[int, tuple[int, int]] = {}
    with gzip.GzipFile(fileobj=_Source(read)) as plain, Cursor(root) as originals, Cursor(root) as here:
        with tarfile.open(fileobj=plain, mode="r|", bufsize=CHUNK_BYTES) as archive:
            run_ids = first.pax_headers.get(RUNS_HEADER, "").split() if (first := archive.next()) else []
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                name, modified = _go_to(here, member.name), int(member.pax_headers["mtime"].replace(".", ""))
                _make(here, name, member, archive, originals)
                if member.isdir():
                    folders[os.lstat(name, dir_fd=here.fd).st_ino] = member.mode, modified
                else:
                    _finish(here, name, None if member.issym() else member.mode, modified)
        while plain.read(CHUNK_BYTES):
            pass  # Its checksum is at its end.
    # Folders come last, since a closed one could not be filled, and filling one changes its time.
    with TreeWalk(root) as walk:
        for name, is_folder, _ in walk:
            if is_folder:
                walk.enter(name, partial(_finish, walk, name, *folders[os.lstat(name, dir_fd=walk.fd).st_ino]))
    return run_ids


def _go_to(cursor: Cursor, path: str) -> str:
    """To the path's folder. Returns its name there."""
    *steps, name = path.split("/")
    cursor.go(steps)
    return name


def _make(here: Cursor, name: str, member: tarfile.TarInfo, archive: tarfile.TarFile, originals: Cursor) -> None:
    if member.isdir():
        os.mkdir(name, 0o700, dir_fd=here.fd)
    elif member.issym():
        os.symlink(member.linkname, name, dir_fd=here.fd)
    elif member.islnk():
        original = _go_to(originals, member.linkname)
        os.link(original, name, src_dir_fd=originals.fd, dst_dir_fd=here.fd, follow_symlinks=False)
    elif member.isfifo():
        os.mkfifo(name, dir_fd=here.fd)
    elif content := archive.extractfile(member):
        with open(name, "xb", opener=partial(os.open, mode=0o600, dir_fd=here.fd)) as file:
            for _ in sparse_files.copy(content, file):
                pass


def _finish(here: Cursor, name: str, mode: int | None, modified: int) -> None:
    if mode is not None:
        os.chmod(name, mode, dir_fd=here.fd)
    os.utime(name, ns=(modified, modified), dir_fd=here.fd, follow_symlinks=False)
