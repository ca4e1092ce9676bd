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
    FunctionError,
    FunctionTimeoutError,
    GatewayError,
    InstallError,
    InvalidRequestError,
    NotFoundError,
    RemoteTraceback,
    ResultError,
    SandboxGoneError,
    SandboxNotFoundError,
    SandboxStartError,
    SandboxUnavailableError,
    SandlotError,
    SetupError,
    ShippingError,
    TooLargeError,
)
from sandlot.functions.decorator import sandboxed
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
    "FunctionError",
    "FunctionTimeoutError",
    "GatewayError",
    "InstallError",
    "InvalidRequestError",
    "NotFoundError",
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
    "SandlotError",
    "SetupError",
    "ShippingError",
    "TooLargeError",
    "Usage",
    "sandboxed",
]
