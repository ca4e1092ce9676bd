"""What a call to a guest raises, besides the `OSError` of a connection."""

from typing import Literal

RefusalCode = Literal[
    "browser_unavailable",
    "busy",
    "cannot_start_process",
    "disk_full",
    "file_not_found",
    "file_not_permitted",
    "idempotency_conflict",
    "invalid_request",
    "mcp_server_failed",
    "no_browser",
    "no_python",
    "no_turn",
    "port_closed",
    "retired",
    "run_forgotten",
    "run_not_found",
    "sandbox_pausing",
    "session_not_found",
    "stdin_closed",
    "superseded",
    "text_not_found",
    "text_not_unique",
    "too_large",
    "too_many_sessions",
    "too_many_watches",
    "unsupported",
    "venv_not_found",
    "watch_not_found",
    "watch_overflow",
    "wrong_file_kind",
]


class Refusal(Exception):
    """The guest understood a request and will not do it."""

    def __init__(self, code: RefusalCode, message: str) -> None:
        super().__init__(message)
        self.code = code


class WireError(ConnectionError):
    """The other side hung up, or broke the format."""


class Malformed(WireError):
    """A message does not fit its class."""


class IncompatibleVersion(WireError):
    """The two sides share no version of the protocol."""
