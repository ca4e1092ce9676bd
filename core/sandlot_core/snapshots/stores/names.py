"""The names that a store takes. Each is one segment of a path or a URL, and needs no escaping in either."""

import re

from sandlot_core.snapshots.stores.base import StoreFailed

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,252}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def path_of(*names: str) -> str:
    for name in names:
        if not is_name(name):
            raise StoreFailed(f"{name[:80]!r} is not a name that the store of snapshots takes.")
    return "/".join(names)
