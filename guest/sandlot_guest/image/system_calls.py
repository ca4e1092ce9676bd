"""The calls for mounts, namespaces and capabilities that `os` lacks."""

from __future__ import annotations

import os
import re
import struct
from functools import cache
from typing import Any

READ_ONLY, BIND, RECURSIVE = 1, 4096, 16384
_DETACH = 2
_DROP_FROM_BOUNDING_SET, _NO_NEW_PRIVILEGES = 24, 38
_CAPABILITY_VERSION, _NET_ADMIN, _SYS_ADMIN = 0x20080522, 12, 21


def mount(source: str, target: str, flags: int, kind: str = "", options: str = "") -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), kind.encode() or None, flags, options.encode() or None)


def mounted() -> dict[str, tuple[str, list[str]]]:
    """The type of the file system at each mount point, and its options."""
    with open("/proc/self/mounts", errors="surrogateescape") as table:
        rows = [line.split(" ") for line in table]
    return {_unescaped(path): (kind, options.split(",")) for _, path, kind, options, *_ in rows}


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def unshare(flags: int) -> None:
    _call("unshare", flags)


def make_root(folder: str) -> None:
    """The old root is gone afterwards, with all that is mounted under it."""
    os.chdir(folder)
    _call("pivot_root", b".", b".")
    _call("umount2", b".", _DETACH)
    os.chdir("/")


def drop_admin_capabilities() -> None:
    """For good, and for every child."""
    with open("/proc/self/status") as status:
        held = next(int(line.split()[1], 16) for line in status if line.startswith("CapPrm:"))
    for capability in (_NET_ADMIN, _SYS_ADMIN):
        _call("prctl", _DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)
        held &= ~(1 << capability)
    high, low = divmod(held, 2**32)
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), struct.pack("6I", low, low, 0, high, high, 0))


def drop_all_capabilities() -> None:
    """No program that it starts gets any, even as user 0."""
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))


def _call(name: str, *arguments: object) -> None:
    library, get_errno = _c_library()
    if getattr(library, name)(*arguments):
        raise OSError(get_errno(), f"{name} failed: {os.strerror(get_errno())}")


@cache
def _c_library() -> tuple[Any, Any]:
    import ctypes  # A prepared image's Python may not have it, and then never gets here.

    return ctypes.CDLL(None, use_errno=True), ctypes.get_errno
