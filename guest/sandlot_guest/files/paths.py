"""Resolve a caller's paths, and turn errors about them into refusals. Relative paths start at the working folder."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from sandlot_guest.files.patterns import as_text
from sandlot_guest.image import accounts
from sandlot_protocol.archives.staging import temporary_path
from sandlot_protocol.constants import HOMES, WORKSPACE
from sandlot_protocol.errors import Refusal, RefusalCode

HOME = WORKSPACE
_SHOWN_PATH_CHARACTERS = 1000
_CODES: dict[int, RefusalCode] = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "file_not_permitted",
    errno.EPERM: "file_not_permitted",
    errno.EROFS: "file_not_permitted",
    errno.EBUSY: "file_not_permitted",
    errno.ENOSPC: "disk_full",
    errno.ENAMETOOLONG: "invalid_request",
}


_workdir = _user_home = HOME


def workdir() -> str:
    return _workdir


def use_folders(workdir: str, user_home: str) -> None:
    global _workdir, _user_home
    _workdir, _user_home = workdir, user_home


def is_root(path: str) -> bool:
    """Whether it is one of the folders that a caller may neither move nor delete."""
    return path in ("/", HOME, "/tmp", *_home_folders())


def _home_folders() -> tuple[str, ...]:
    """Without `root`, a sandbox's `user` has a volume at /home, with the home in it."""
    home = accounts.default_home()
    return (HOMES, home) if home and not accounts.default() else ()


def resolve(path: str, home: str | None = None) -> str:
    """With another account's `home`, both `~` and relative paths start there."""
    first, slash, rest = path.partition("/")
    start = home or (_user_home if first == "~" else _workdir)
    if first in ("~", "."):
        path = rest.lstrip("/") if slash else "."  # A second slash would make it absolute.
    return os.path.join(start, path)


def normalize(path: str) -> str:
    """An absolute path with no needless steps. A `..` stays, since it may follow a link."""
    return "/" + "/".join(step for step in resolve(path).split("/") if step not in ("", "."))


def temporary_sibling(path: str) -> str:
    return temporary_path(os.path.dirname(path))


@contextmanager
def errors_as_refusals(path: str, *, inner: bool = False) -> Iterator[None]:
    """With `inner`, an error names the file inside the folder that it is about."""
    try:
        yield
    except ConnectionError:
        raise
    except OSError as error:
        if inner and isinstance(about := error.filename2 or error.filename, str) and "/.sandlot-" not in about:
            path = as_text(about)
        code = _CODES.get(error.errno or 0, "wrong_file_kind")
        if len(path) > _SHOWN_PATH_CHARACTERS:  # The reason comes after it, and messages are cut short.
            path = f"{path[:100]}...{path[-100:]}"
        advice = _advice_on_root(path) if error.errno in (errno.EROFS, errno.EACCES) else ""
        raise Refusal(code, f"{path}: {error.strerror or error}{advice}") from None


def _advice_on_root(path: str) -> str:
    own = (HOME, *_home_folders()[1:])
    if not os.getuid() or f"{resolve(path)}/".startswith(tuple(f"{folder}/" for folder in (*own, "/tmp"))):
        return ""
    return f". Without `root`, code is an ordinary user, who can change only {', '.join(own)} and /tmp."


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def require_regular(mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise os_error(errno.EISDIR)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "Not a regular file")


def reopen_home() -> None:
    """Its owner can close it, as `chmod -R 644 .` does, or delete it. Then nothing could be started or saved."""
    for path in dict.fromkeys((HOME, *_home_folders(), _workdir)):
        if not os.access(path, os.R_OK | os.X_OK):
            with suppress(OSError):
                os.makedirs(path, exist_ok=True)
                os.chmod(path, os.stat(path).st_mode | 0o700)
                if account := accounts.default():
                    os.chown(path, account.uid, account.gid)


def folder(path: str) -> str:
    reopen_home()
    path = resolve(path)
    with errors_as_refusals(path):
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise os_error(errno.ENOTDIR)
        if not os.access(path, os.X_OK):
            raise os_error(errno.EACCES)
    return path


def open_regular(path: str) -> BinaryIO:
    require_regular(os.stat(path).st_mode)
    # Non-blocking, in case the file has just been swapped for a FIFO.
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")
