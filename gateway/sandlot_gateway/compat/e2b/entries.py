"""Files, and errors about them, as envd describes them."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from sandlot.errors import FileKindError, FilePermissionError, InvalidRequestError
from sandlot.models.files import FileInfo

_TYPES = {"file": "FILE_TYPE_FILE", "folder": "FILE_TYPE_DIRECTORY", "link": "FILE_TYPE_SYMLINK"}
_LETTERS = {"file": "-", "folder": "d", "link": "L"}
_EPOCH = datetime.fromtimestamp(0, UTC)
# Protobuf's times are of the years 1 to 9999.
_EARLIEST, _LATEST = -62_135_596_800, 253_402_300_799
_WORDS = {"Is a directory": "is a directory", "Not a directory": "not a directory", "File exists": "already exists"}


def entry(info: FileInfo) -> dict[str, object]:
    """A link has its target's type. A broken one has its own, since the SDKs drop an entry that has none."""
    modified = _EPOCH + timedelta(seconds=min(max(info.modified, _EARLIEST), _LATEST))
    described: dict[str, object] = {
        "name": info.name,
        "path": info.path,
        "type": _TYPES.get(info.resolved_kind or info.kind, "FILE_TYPE_UNSPECIFIED"),
        "size": str(info.size),
        "mode": info.mode & 0o777,
        "permissions": _LETTERS.get(info.kind, "?") + stat.filemode(info.mode & 0o777)[1:],
        "owner": info.owner or "",
        "group": info.group or "",
        "modifiedTime": modified.isoformat().replace("+00:00", "Z"),
    }
    if info.kind == "link":
        described |= {"isSymlink": True, "symlinkTarget": info.resolved or info.target or ""}
    return described


@contextmanager
def envd_words() -> Iterator[None]:
    """Callers tell the errors about a path apart by these."""
    try:
        yield
    except FileKindError as error:
        path, colon, why = str(error).rpartition(": ")
        raise InvalidRequestError(path + colon + _WORDS.get(why, why), code=error.code) from None
    except FilePermissionError as error:
        raise FilePermissionError(f"permission denied: {error}") from None
