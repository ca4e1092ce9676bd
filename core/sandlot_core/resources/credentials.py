"""What the operator, which hands out placeholders, and the proxy, which replaces them, agree on."""

import re

from sandlot_core.resources.objects import Object, digest

_PREFIX = "sandlot-placeholder-"
PLACEHOLDER = re.compile(rf"{_PREFIX}[0-9a-f]{{32}}".encode())
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x1f\x7f]")


def placeholder(uid: str, secret: str, key: str) -> str:
    """It is as random as the sandbox's UID, and lasts as long. The proxy replaces it only for that sandbox."""
    return _PREFIX + digest([uid, secret, key])[:32]


def header_values(entries: dict[str, bytes]) -> dict[str, bytes]:
    """A Secret that was made from a file often ends in a newline. Raises a `ValueError` that holds no value."""
    values = {key: value.strip() for key, value in entries.items()}
    if unfit := next((key for key, value in values.items() if _CONTROL_CHARACTER.search(value)), None):
        raise ValueError(f"the value of {unfit} has a line break or a control character, so no header can hold it")
    return values


def secrets_named(credentials: list[Object] | None) -> list[str] | None:
    """For the audit log, from a spec."""
    return [credential["secret"] for credential in credentials] if credentials else None
