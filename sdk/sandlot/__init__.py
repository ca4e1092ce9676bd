"""Run untrusted code in gVisor sandboxes, on a cluster or on this machine."""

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
    GatewayError,
    InvalidRequestError,
    NotFoundError,
    SandboxGoneError,
    SandboxNotFoundError,
    SandboxStartError,
    SandboxUnavailableError,
    SandlotError,
    SetupError,
    TooLargeError,
)
from sandlot.models.results import Result, RunError, Usage
from sandlot.models.sandboxes import SandboxInfo
from sandlot.sandbox import Sandbox

__version__ = "0.1.0"
__all__ = [
    "AsyncSandbox",
    "AuthenticationError",
    "CapacityError",
    "ConflictError",
    "DiskFullError",
    "FileError",
    "FileKindError",
    "FileMissingError",
    "FilePermissionError",
    "GatewayError",
    "InvalidRequestError",
    "NotFoundError",
    "Result",
    "RunError",
    "Sandbox",
    "SandboxGoneError",
    "SandboxInfo",
    "SandboxNotFoundError",
    "SandboxStartError",
    "SandboxUnavailableError",
    "SandlotError",
    "SetupError",
    "TooLargeError",
    "Usage",
]
