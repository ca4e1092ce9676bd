"""The image's users. Their files are read directly, since the C library would load the image's NSS modules."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple

from sandlot_protocol.errors import Refusal

_LARGEST_ID = 2**31 - 1


class Account(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    variables: dict[str, str]


def acting_as(wanted: str | None) -> Account | None:
    """The account for a request that may name one. None is the guest's own."""
    return find(wanted) if wanted else None


def find(wanted: str) -> Account:
    """`wanted` is as in a Dockerfile: a name or an id, and perhaps a colon and a group."""
    user, _, group = wanted.partition(":")
    groups = _rows("/etc/group", 4)
    name, _, uid, gid, _, home = _row(_rows("/etc/passwd", 6), user, "user") or [user, "", user, "0", "", "/"]
    if group:
        gid = (_row(groups, group, "group") or ["", "", group])[2]
    others = [] if group else [int(row[2]) for row in groups if name in row[3].split(",")]
    if os.getuid() not in (0, int(uid)):
        raise Refusal("invalid_request", f'Only a sandbox with `root` can run a command as "{user}".')
    return Account(int(uid), int(gid) if _is_id(gid) else 0, others, {"HOME": home, "USER": name, "LOGNAME": name})


def _row(rows: list[list[str]], wanted: str, kind: str) -> list[str] | None:
    """None for an id that has no name."""
    row = next((row for row in rows if wanted in (row[0], row[2])), None)
    if not row and not _is_id(wanted):
        raise Refusal("invalid_request", f'This sandbox has no {kind} "{wanted}".')
    return row


def _rows(path: str, fields: int) -> list[list[str]]:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), errors="replace") as file:
        rows = (line.split(":")[:fields] for line in file.read(2**22).splitlines())
        return [row for row in rows if len(row) == fields and _is_id(row[2])]
    return []


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 10 and int(text) <= _LARGEST_ID
