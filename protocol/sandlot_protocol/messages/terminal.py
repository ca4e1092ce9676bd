"""A shell on a pseudo-terminal."""

from typing import Annotated

from sandlot_protocol.messages.base import Between, Done, Message, Request


class OpenTerminal(Request[Done], op="terminal"):
    """Data frames then go both ways. The caller may send a `TerminalSize`, and the guest ends with `TerminalExit`."""

    rows: int
    cols: int
    shell: str | None
    cwd: str | None
    venv: str | None
    term: str


class TerminalSize(Message):
    rows: int
    cols: int


class TerminalExit(Message):
    exit: Annotated[int, Between(-127, 255)]
    """Negative for a signal."""
