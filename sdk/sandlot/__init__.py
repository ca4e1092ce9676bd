"""Run untrusted code in gVisor sandboxes, on a cluster or on this machine."""

from typing import TYPE_CHECKING

from sandlot.async_sandbox import AsyncSandbox
from sandlot.errors import (
    AuthenticationError,
    CapacityError,
    ConflictError,
    DiskFullError,
    FileError,
    FileKindError,
    FileMissingError,
    FilePermissionError,
    FunctionError,
    FunctionTimeoutError,
    GatewayError,
    InstallError,
    InvalidRequestError,
    NotFoundError,
    PauseError,
    RateLimitError,
    RemoteTraceback,
    ResultError,
    SandboxGoneError,
    SandboxNotFoundError,
    SandboxStartError,
    SandboxUnavailableError,
    SandlotError,
    ServerStartError,
    SetupError,
    ShippingError,
    SnapshotError,
    TooLargeError,
)
from sandlot.functions.decorator import sandboxed
from sandlot.models.files import FileChange, FileInfo, FileList, Match, Matches
from sandlot.models.processes import ProcessInfo, ProcessOutput, SessionInfo
from sandlot.models.results import Result, RunError, Usage
from sandlot.models.sandboxes import SandboxInfo
from sandlot.models.snapshots import SnapshotInfo
from sandlot.models.usage import SandboxUsage
from sandlot.process import AsyncProcess, Process
from sandlot.sandbox import Sandbox
from sandlot.terminal import AsyncTerminal, Terminal
from sandlot.watch import AsyncWatch, Watch

if TYPE_CHECKING:
    from sandlot.batches.calls import async_iter_results, async_run, async_run_many, iter_results, run, run_many
else:

    def __getattr__(name: str) -> object:
        """The batch functions are loaded at their first use, so that they do not slow every `import sandlot`."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sandlot.batches import calls

        return getattr(calls, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"
__all__ = [
    "AsyncProcess",
    "AsyncSandbox",
    "AsyncTerminal",
    "AsyncWatch",
    "AuthenticationError",
    "CapacityError",
    "ConflictError",
    "DiskFullError",
    "FileChange",
    "FileError",
    "FileInfo",
    "FileKindError",
    "FileList",
    "FileMissingError",
    "FilePermissionError",
    "FunctionError",
    "FunctionTimeoutError",
    "GatewayError",
    "InstallError",
    "InvalidRequestError",
    "Match",
    "Matches",
    "NotFoundError",
    "PauseError",
    "Process",
    "ProcessInfo",
    "ProcessOutput",
    "RateLimitError",
    "RemoteTraceback",
    "Result",
    "ResultError",
    "RunError",
    "Sandbox",
    "SandboxGoneError",
    "SandboxInfo",
    "SandboxNotFoundError",
    "SandboxStartError",
    "SandboxUnavailableError",
    "SandboxUsage",
    "SandlotError",
    "ServerStartError",
    "SessionInfo",
    "SetupError",
    "ShippingError",
    "SnapshotError",
    "SnapshotInfo",
    "Terminal",
    "TooLargeError",
    "Usage",
    "Watch",
    "async_iter_results",
    "async_run",
    "async_run_many",
    "iter_results",
    "run",
    "run_many",
    "sandboxed",
]
