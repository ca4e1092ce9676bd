"""Read a tenant's Secret: from the API server, or on one machine from SANDLOT_HOME/secrets/NAME.env."""

import base64
import io
from collections.abc import Awaitable, Callable

from sandlot.home import home
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import SECRET, Key
from sandlot_core.store.base import Store

SecretReader = Callable[[str, str], Awaitable[dict[str, bytes]]]
"""Takes a namespace and a name."""


class SecretError(Exception):
    """Its message holds no value."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


async def from_store(store: Store, namespace: str, name: str) -> dict[str, bytes]:
    if not (secret := await store.fetch(Key(SECRET, namespace, name))):
        raise SecretError(Cause.SECRET_NOT_FOUND, f'there is no Secret "{name}" in the namespace "{namespace}".')
    return {key: base64.b64decode(value) for key, value in (secret.get("data") or {}).items()}


async def from_file(_namespace: str, name: str) -> dict[str, bytes]:
    from dotenv.parser import parse_stream

    path, shown = home() / "secrets" / f"{name}.env", f"SANDLOT_HOME/secrets/{name}.env"
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except FileNotFoundError:
        raise SecretError(
            Cause.SECRET_NOT_FOUND, f'there is no Secret "{name}". Write its variables in {shown}.'
        ) from None
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise SecretError(Cause.SECRET_UNUSABLE, f"{shown} cannot be read: {why}.") from None
    variables = {}
    for line in parse_stream(io.StringIO(text, newline=None)):
        if line.error or (line.key and line.value is None):
            written = line.original.string
            number = line.original.line + written[: len(written) - len(written.lstrip())].count("\n")
            raise SecretError(Cause.SECRET_UNUSABLE, f"line {number} of {shown} is not KEY=VALUE.")
        if line.key and line.value is not None:
            variables[line.key] = line.value.encode()
    return variables
