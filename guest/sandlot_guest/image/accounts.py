"""The image's users. Their files are read directly, since the C library would load the image's NSS modules."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from sandlot_protocol.constants import HOMES
from sandlot_protocol.errors import Refusal

_LARGEST_ID = 2**31 - 1
_FIRST_ID = 1000
_USERS, _GROUPS = "/etc/passwd", "/etc/group"


class Account(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    variables: dict[str, str]


_default_name: str | None = None
_default: Account | None = None


def use_default(name: str, account: Account | None) -> None:
    """For the sandbox's `user`. Without root, that is just another name for the guest's own account."""
    global _default_name, _default
    _default_name, _default = name, account


def default() -> Account | None:
    """As it was when the sandbox started."""
    return _default


def default_home() -> str | None:
    """Of the sandbox's `user`, if it has one."""
    return _default_name and f"{HOMES}/{_default_name}"


def acting_as(wanted: str | None) -> Account | None:
    """The account for a request that may name one. None is the guest's own."""
    if wanted and wanted != _default_name:
        return find(wanted)
    return _default and _default._replace(groups=_groups_of(_default_name))


def for_popen(account: Account | None) -> dict[str, Any]:
    return {"user": account.uid, "group": account.gid, "extra_groups": account.groups} if account else {}


@contextmanager
def starting_as(account: Account | None) -> Iterator[dict[str, Any]]:
    """Like `for_popen`, whose options rule out `vfork`, which takes a fraction of a fork's time in gVisor.

    For the sandbox's user, the guest takes those ids itself. It keeps 0 as its saved id, which an `exec` drops.
    """
    if not (account and _default and account.uid == _default.uid):
        yield for_popen(account)
        return
    try:
        os.setgroups(account.groups)
        os.setresgid(account.gid, account.gid, 0)
        os.setresuid(account.uid, account.uid, 0)
        yield {}
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        os.setgroups([])


@contextmanager
def real_ids_of_default() -> Iterator[None]:
    """`prlimit` and `access` go by the real ids. The guest lacks the capability that lifts this for `prlimit`."""
    if not _default:
        yield
        return
    os.setresgid(_default.gid, -1, -1)
    os.setresuid(_default.uid, -1, -1)
    try:
        yield
    finally:
        os.setresuid(0, -1, -1)
        os.setresgid(0, -1, -1)


def make(name: str, home: str, shell: str) -> Account:
    """Add the account if the image lacks it, and give it that home. Its id is its own, so no other gains its rights."""
    users, groups = _rows(_USERS, 6), _rows(_GROUPS, 4)
    if not (row := _row_named(users, name)):
        taken = {int(row[2]) for row in (*users, *groups)}
        uid = next(number for number in itertools.count(_FIRST_ID) if number not in taken)
        group = _row_named(groups, name)
        if not any(row[2] == "0" for row in users):
            _put(_USERS, "root:*:0:0:root:/root:/bin/sh")
        _put(_USERS, f"{name}:*:{uid}:{group[2] if group else uid}::{home}:{shell}")
        if not group:
            _put(_GROUPS, f"{name}:x:{uid}:")
    elif row[5] != home:
        _put(_USERS, ":".join([*row[:5], home, shell]))
    return find(name)


def _put(path: str, entry: str) -> None:
    """In place of any entry of the same name."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a+", errors="surrogateescape") as file:
        file.seek(0)
        others = [line for line in file.read().splitlines() if line.partition(":")[0] != entry.partition(":")[0]]
        file.truncate(0)
        file.write("\n".join([*others, entry, ""]))


def find(wanted: str) -> Account:
    """`wanted` is as in a Dockerfile: a name or an id, and perhaps a colon and a group."""
    user, _, group = wanted.partition(":")
    name, _, uid, gid, _, home = _row(_rows(_USERS, 6), user, "user") or [user, "", user, "0", "", "/"]
    if group:
        gid = (_row(_rows(_GROUPS, 4), group, "group") or ["", "", group])[2]
    others = [] if group else _groups_of(name)
    if os.getuid() not in (0, int(uid)):
        raise Refusal("invalid_request", f'Only a sandbox with `root` can run a command as "{user}".')
    return Account(int(uid), int(gid) if _is_id(gid) else 0, others, {"HOME": home, "USER": name, "LOGNAME": name})


def _groups_of(name: str | None) -> list[int]:
    return [int(row[2]) for row in _rows(_GROUPS, 4) if name in row[3].split(",")]


def _row_named(rows: list[list[str]], name: str) -> list[str] | None:
    return next((row for row in rows if row[0] == name), None)


def names() -> tuple[dict[int, str], dict[int, str]]:
    """Of users and of groups, by id. As for `ls`, the first of several counts."""
    users, groups = ({int(row[2]): row[0] for row in reversed(_rows(path, 3))} for path in (_USERS, _GROUPS))
    if _default_name and os.getuid():
        users[os.getuid()] = groups[os.getgid()] = _default_name
    return users, groups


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
