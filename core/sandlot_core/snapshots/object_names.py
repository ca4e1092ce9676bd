"""A snapshot's name in the store: ID.vVERSION.tar.gz.FINGERPRINT.enc1, where `enc1` is the format of its encryption.

Release 0.1.0 did not encrypt, and its names end at `.tar.gz`. Every release keeps a name in a status as it is, so a
rollback cannot lose track of a snapshot's key, as it would with a new field.
"""

import re
import uuid

_NAME = re.compile(r"[0-9a-f]+\.v\d+\.tar\.gz(?:\.([0-9a-f]+)\.enc1)?")


def new_name(version: int, fingerprint: str) -> str:
    return f"{uuid.uuid4().hex}.v{version}.tar.gz.{fingerprint}.enc1"


def is_known_format(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def fingerprint_in(name: str) -> str | None:
    """That of its key. None if it is not encrypted."""
    return found[1] if (found := _NAME.fullmatch(name)) else None
