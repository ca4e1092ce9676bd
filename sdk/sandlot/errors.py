"""Everything that Sandlot raises. Code that fails inside a sandbox is a Result, not an exception.

SandlotError
├── InvalidRequestError         also a ValueError
│   └── TooLargeError
├── AuthenticationError
├── NotFoundError
│   └── SandboxNotFoundError
├── ConflictError
├── SandboxUnavailableError
│   ├── SandboxStartError
│   │   └── CapacityError
│   └── SandboxGoneError
├── FileError                   also an OSError
│   ├── FileMissingError        also a FileNotFoundError
│   ├── FilePermissionError     also a PermissionError
│   ├── FileKindError
│   └── DiskFullError
├── InstallError                an environment's packages
├── ServerStartError            a command's port did not open
├── ShippingError               a function or an argument cannot be sent; also a TypeError
├── FunctionError               a sandboxed function did not return or raise
│   ├── FunctionTimeoutError    also a TimeoutError
│   └── ResultError             its value cannot come back
├── PauseError
├── SnapshotError
├── GatewayError
│   └── RateLimitError
└── SetupError
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sandlot.models.results import Result


class SandlotError(Exception):
    """`code` is the stable name of the problem, and `status` its HTTP status."""

    code = "error"
    status = 500

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InvalidRequestError(SandlotError, ValueError):
    """A field is unknown, of the wrong type, or out of range."""

    code, status = "invalid_request", 422


class TooLargeError(InvalidRequestError):
    """The request is past a size limit."""

    code, status = "too_large", 413


class AuthenticationError(SandlotError):
    """The API key is missing, wrong or revoked."""

    code, status = "unauthorized", 401


class NotFoundError(SandlotError):
    """There is no such snapshot, Execution, run, environment or route."""

    code, status = "not_found", 404


class SandboxNotFoundError(NotFoundError):
    """The sandbox never existed, was deleted, or expired."""

    code = "sandbox_not_found"


class ConflictError(SandlotError):
    """The name is taken, or an Idempotency-Key came with a different request."""

    code, status = "conflict", 409


class SandboxUnavailableError(SandlotError):
    """The sandbox exists but does not answer."""

    code, status = "sandbox_unavailable", 503


class SandboxStartError(SandboxUnavailableError):
    """The sandbox cannot start: no such template or image, no gVisor, or limits above the template's."""

    code, status = "sandbox_cannot_start", 422


class CapacityError(SandboxStartError):
    """The quota or the cluster stayed full for as long as the caller would wait."""

    code, status = "no_capacity", 429


class SandboxGoneError(SandboxUnavailableError):
    """The sandbox has died. The message says why."""

    code, status = "sandbox_gone", 410


class FileError(SandlotError, OSError):
    """A file operation failed. The message names the path."""

    code = "file_error"


class FileMissingError(FileError, FileNotFoundError):
    code, status = "file_not_found", 404


class FilePermissionError(FileError, PermissionError):
    code, status = "file_not_permitted", 403


class FileKindError(FileError):
    """It is a folder where a file was needed, or the like."""

    code, status = "wrong_file_kind", 409


class DiskFullError(FileError):
    code, status = "disk_full", 507


class _RunError(SandlotError):
    """`result` is the Result of the run that failed, if there was one."""

    def __init__(self, message: str, *, code: str | None = None, result: "Result | None" = None) -> None:
        super().__init__(message, code=code)
        self.result = result


class InstallError(_RunError):
    """Packages could not be installed. The message has the resolver's reason."""

    code = "install_failed"


class ServerStartError(_RunError):
    """A command ended before its port opened, or took too long and was ended. The message has its last output."""

    code, status = "server_not_started", 409


class ShippingError(SandlotError, TypeError):
    """A function, or something that it uses or is given, cannot be sent to a sandbox. The message names it."""

    code = "cannot_ship"


class FunctionError(_RunError):
    """A sandboxed function's process exited, was killed or passed a limit."""

    code = "function_failed"


class FunctionTimeoutError(FunctionError, TimeoutError):
    code = "function_timeout"


class ResultError(FunctionError):
    """A sandboxed function returned something that cannot be sent back, or the reply is malformed."""

    code = "bad_result"


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a sandbox. Its text is the traceback there."""


class GatewayError(SandlotError):
    """The gateway, or the cluster behind it, cannot be reached or has failed."""

    code, status = "unavailable", 503


class RateLimitError(GatewayError):
    """The tenant is at one of its limits, which the message names. The SDK raises it after a minute of trying."""

    code, status = "rate_limited", 429
    retry_after = 1
    """Seconds."""


class SetupError(SandlotError):
    """Sandboxes cannot run on this machine, or a setting is wrong. The message says what to do."""

    code = "setup_failed"


class PauseError(SandlotError):
    """The sandbox's files could not be saved, so it goes on running. The message says why."""

    code, status = "pause_failed", 503


class SnapshotError(SandlotError):
    """A named snapshot could not be taken or read. An older one of that name is as it was. The message says why."""

    code, status = "snapshot_failed", 503


_BY_STATUS = (InvalidRequestError, TooLargeError, AuthenticationError, NotFoundError, ConflictError)


def _family(parent: type[SandlotError]) -> Iterator[type[SandlotError]]:
    for child in parent.__subclasses__():
        if child.__module__ == __name__:
            yield child
            yield from _family(child)


def from_code(code: str, message: str, status: int) -> SandlotError:
    """The exception for a problem. A code with no class of its own gets the class of its status."""
    candidates = [kind for kind in _family(SandlotError) if kind.code == code]
    candidates += [kind for kind in _BY_STATUS if kind.status == status]
    return (candidates[0] if candidates else GatewayError)(message, code=code)


def describe_invalid(problems: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as one line that names each field."""
    parts = []
    for problem in list(problems)[:10]:
        field = ".".join(str(step)[:64] for step in problem["loc"][:8])
        text = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        parts.append(f"{field}: {text}" if field else text)
    return "; ".join(parts).encode(errors="replace").decode()
