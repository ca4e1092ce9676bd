"""Programs: background runs that are started, and signalled, as a parent process would, and are found by their pid.

One does not lead its process group, and its timeout and its signals reach it alone. It may have a terminal, whose
screen is then its stdout and whose keys are its stdin. The requests of `runs` feed and signal it, by its run's id.
"""

from typing import Annotated

from sandlot_protocol.messages.base import Between, Count, Done, Message, Query, Request
from sandlot_protocol.messages.terminal import TerminalSize


class ProgramSpec(Message):
    command: Annotated[list[str], Between(1, 2**20)]
    env: dict[str, str]
    cwd: str | None


class ProgramState(Message):
    id: str
    pid: Count
    has_terminal: bool


class StartProgram(Request[ProgramState], op="start-program"):
    """After the first reply come frames of output, and then the `Outcome`. The same id again only attaches."""

    id: str
    spec: ProgramSpec
    user: str | None
    timeout: float
    output_limit: int
    keep_stdin_open: bool
    terminal: TerminalSize | None


class FollowProgram(Request[ProgramState], op="follow-program"):
    """As `StartProgram`, with the output from now on."""

    pid: int


class FindProgram(Request[ProgramState], op="find-program"):
    pid: int


class KillProgram(Request[Done], op="kill-program"):
    """The reply waits for its end."""

    pid: int


class ResizeProgram(Request[Done], op="resize-program"):
    pid: int
    size: TerminalSize


class ListedProgram(Message):
    pid: Count
    spec: ProgramSpec
    """Long texts are cut short."""


class Programs(Message):
    items: Annotated[list[ListedProgram], Between(0, 40_000)]


class ListPrograms(Query[Programs], op="programs"):
    """Those that still run."""
