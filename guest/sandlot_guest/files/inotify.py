"""The kernel's reports of changes in folders."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from sandlot_protocol.errors import Refusal

MODIFY, ATTRIB, CLOSE_WRITE, MOVED_FROM, MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
CREATE, DELETE, DELETE_SELF, MOVE_SELF = 0x100, 0x200, 0x400, 0x800
OVERFLOW, IGNORED, IS_FOLDER = 0x4000, 0x8000, 0x40000000
_ONLY_FOLDER, _DO_NOT_FOLLOW, _NOT_ONCE_DELETED = 0x1000000, 0x2000000, 0x4000000
_WANTED = MODIFY | ATTRIB | CLOSE_WRITE | MOVED_FROM | MOVED_TO | CREATE | DELETE | DELETE_SELF | MOVE_SELF
_HEAD = struct.Struct("iIII")


class Event(NamedTuple):
    folder: int
    mask: int
    cookie: int  # The two halves of a move share it.
    name: str


class Inotify:
    def __init__(self) -> None:
        try:
            import ctypes
        except ImportError:
            raise Refusal("unsupported", "Watching needs ctypes, which this image's Python lacks.") from None
        self._ctypes, self._libc = ctypes, ctypes.CDLL(None, use_errno=True)
        self.fd = self._checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))

    def add(self, path: str, *, follow: bool) -> int:
        """The folder's number, which stays the same if it is added again."""
        mask = _WANTED | _ONLY_FOLDER | _NOT_ONCE_DELETED | (0 if follow else _DO_NOT_FOLLOW)
        return self._checked(self._libc.inotify_add_watch(self.fd, os.fsencode(path), mask))

    def remove(self, folder: int) -> None:
        self._libc.inotify_rm_watch(self.fd, folder)

    def read(self, count: int) -> Iterator[Event]:
        data, at = os.read(self.fd, count) if count else b"", 0
        while at < len(data):
            folder, mask, cookie, length = _HEAD.unpack_from(data, at)
            at += _HEAD.size + length
            yield Event(folder, mask, cookie, os.fsdecode(data[at - length : at].rstrip(b"\0")))

    def close(self) -> None:
        os.close(self.fd)

    def _checked(self, result: int) -> int:
        if result < 0:
            raise OSError(self._ctypes.get_errno(), os.strerror(self._ctypes.get_errno()))
        return result
