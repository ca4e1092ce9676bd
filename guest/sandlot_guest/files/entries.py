"""Describe a file, a folder or a link."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

from sandlot_guest.files.patterns import as_text
from sandlot_guest.image import accounts
from sandlot_protocol.messages.files import FileEntry, FileKind

_KINDS: dict[int, FileKind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_NAME_CHARACTERS = 256


class Describer:
    """It reads the names of users and groups once, for any number of entries."""

    def __init__(self) -> None:
        self._users, self._groups = accounts.names()

    def describe(self, path: str, folder: int | None = None) -> FileEntry:
        """With the descriptor of the `folder` that it is in, the path can be of any length."""
        name = path if folder is None else os.path.basename(path)
        info = os.lstat(name, dir_fd=folder)
        entry = FileEntry(
            path=as_text(path),
            name=as_text(os.path.basename(path)),
            kind=_kind(info),
            size=info.st_size,
            mode=stat.S_IMODE(info.st_mode),
            modified=info.st_mtime,
            owner=self._users.get(info.st_uid, str(info.st_uid))[:_NAME_CHARACTERS],
            group=self._groups.get(info.st_gid, str(info.st_gid))[:_NAME_CHARACTERS],
        )
        if entry.kind == "link":
            entry.target = as_text(os.readlink(name, dir_fd=folder))
            with suppress(OSError):
                entry.resolved_kind = _kind(os.stat(name, dir_fd=folder))
                entry.resolved = as_text(os.path.realpath(path))
        return entry


def describe(path: str) -> FileEntry:
    return Describer().describe(path)


def _kind(info: os.stat_result) -> FileKind:
    return _KINDS.get(stat.S_IFMT(info.st_mode), "other")
