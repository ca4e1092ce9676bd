"""Move the files of an archive from a staging folder into their places: all of them, or none."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sandlot_protocol.time_slices import Steps

TEMPORARY_NAME = r"\.sandlot-[0-9a-f]{16}"
"""The pattern of the names from `temporary_path`. A watch does not show them."""
_JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT: a link on Windows that `lstat` calls a folder.


class Entry(NamedTuple):
    staged: str | None  # None for a folder.
    mode: int


class StagedArchive:
    """Nothing is written through a link. Files that are replaced wait in the staging folder until `finish`."""

    def __init__(self, root: str, claim: Callable[[str], object]) -> None:
        """`claim` is called with each file and folder that it adds."""
        self.staging = temporary_path(root)
        self._root = root
        self._claim = claim
        self._is_new = {"": False}  # For each name that is known to be a folder.
        self._undo: list[Callable[[], None]] = []
        self._made_for_root = make_folders(root)
        for folder in self._made_for_root:
            claim(folder)
        os.mkdir(self.staging, 0o700)

    def place(self, entries: Mapping[str, Entry]) -> Steps[None]:
        for name, entry in entries.items():
            folder = name.rpartition("/")[0] if entry.staged else name
            for unknown in reversed(self._unknown_folders(folder)):
                self._provide_folder(unknown, entry.mode & 0o777 | 0o700 if unknown == name else 0o777)
                yield
            if entry.staged:
                self._claim(entry.staged)
                self._place_file(entry.staged, os.path.join(self._root, name), may_exist=not self._is_new[folder])
            yield

    def keep(self) -> None:
        self._undo.clear()
        self._made_for_root.clear()

    def finish(self) -> Steps[None]:
        """Undo what was not kept, and remove the staging folder."""
        while self._undo:
            with suppress(OSError):
                self._undo.pop()()
            yield
        with suppress(OSError):
            for name in os.listdir(self.staging):
                os.unlink(os.path.join(self.staging, name))
                yield
            for folder in reversed([*self._made_for_root, self.staging]):
                os.rmdir(folder)

    def _unknown_folders(self, folder: str) -> list[str]:
        unknown = []
        while folder not in self._is_new:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        return unknown

    def _provide_folder(self, name: str, mode: int) -> None:
        path = os.path.join(self._root, name)
        try:
            if not _is_folder(os.lstat(path)):
                raise OSError(errno.ENOTDIR, "A link or a file is in the way of a folder", path)
            self._is_new[name] = False
        except FileNotFoundError:
            os.mkdir(path, mode)
            self._undo.append(partial(os.rmdir, path))
            self._claim(path)
            self._is_new[name] = True

    def _place_file(self, staged: str, path: str, *, may_exist: bool) -> None:
        if may_exist:
            with suppress(FileNotFoundError):
                if stat.S_ISDIR(os.lstat(path).st_mode):
                    raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), path)
                try:
                    os.rename(path, f"{staged}.old")
                except PermissionError as error:
                    raise OSError(error.errno, error.strerror, path) from None
                self._undo.append(partial(os.replace, f"{staged}.old", path))
                os.replace(staged, path)
                return
        os.replace(staged, path)
        self._undo.append(partial(os.unlink, path))


def temporary_path(folder: str) -> str:
    return os.path.join(folder, f".sandlot-{os.urandom(8).hex()}")


def make_folders(path: str) -> list[str]:
    """As `os.makedirs`, which recurses. Returns those that were missing, the outermost first."""
    missing = []
    while path != os.path.dirname(path) and not os.path.exists(path):
        missing.append(path)
        path = os.path.dirname(path)
    missing.reverse()
    for folder in missing or [path]:
        try:
            os.mkdir(folder)
        except OSError:
            if not os.path.isdir(folder):
                raise
    return missing


def _is_folder(info: os.stat_result) -> bool:
    return stat.S_ISDIR(info.st_mode) and getattr(info, "st_reparse_tag", 0) != _JUNCTION
