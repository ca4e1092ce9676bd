"""The local fleet's Secrets: SANDLOT_HOME/secrets/NAME.env, with a KEY=VALUE on each line."""

import io

from sandlot.home import home
from sandlot_core.resources.causes import Cause
from sandlot_operator.statuses import ReconcileError


def read_secret(name: str) -> dict[str, bytes]:
    from dotenv.parser import parse_stream

    path, shown = home() / "secrets" / f"{name}.env", f"SANDLOT_HOME/secrets/{name}.env"
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except FileNotFoundError:
        raise ReconcileError(
            Cause.SECRET_NOT_FOUND, f'there is no Secret "{name}". Write its variables in {shown}.'
        ) from None
    except (OSError, UnicodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ReconcileError(Cause.SECRET_UNUSABLE, f"{shown} cannot be read: {why}.") from None
    variables = {}
    for line in parse_stream(io.StringIO(text, newline=None)):
        if line.error or (line.key and line.value is None):
            written = line.original.string
            number = line.original.line + written[: len(written) - len(written.lstrip())].count("\n")
            raise ReconcileError(Cause.SECRET_UNUSABLE, f"line {number} of {shown} is not KEY=VALUE.")
        if line.key and line.value is not None:
            variables[line.key] = line.value.encode()
    return variables
