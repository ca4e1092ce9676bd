"""Programs: background processes that are known by their pid. `processes` feeds and signals one, by its run's id."""

import uuid

from sandlot_core.guests.link import Link
from sandlot_gateway.services import processes
from sandlot_protocol.messages.programs import (
    FindProgram,
    KillProgram,
    ListedProgram,
    ListPrograms,
    ProgramSpec,
    ProgramState,
    ResizeProgram,
    StartProgram,
)
from sandlot_protocol.messages.terminal import TerminalSize

# For `sandlot logs`. Those who follow it get everything.
_KEPT_BYTES = 1024 * 1024


def start_request(
    spec: ProgramSpec, *, user: str | None, timeout: float | None, stdin: bool, terminal: TerminalSize | None
) -> StartProgram:
    """For core's `programs.follow`."""
    return StartProgram(
        id=uuid.uuid4().hex,
        spec=spec,
        user=user,
        timeout=timeout or processes.FOREVER_SECONDS,
        output_limit=_KEPT_BYTES,
        keep_stdin_open=stdin,
        terminal=terminal,
    )


async def find(link: Link, pid: int) -> ProgramState:
    async with link.guard(), link.guest.repeatable(FindProgram(pid=pid)) as (_, state):
        return state


async def list_programs(link: Link) -> list[ListedProgram]:
    return (await link.fetch(ListPrograms())).items


async def kill(link: Link, pid: int) -> None:
    """It has ended on return. What it started goes on, except for a terminal's jobs."""
    await link.ask(KillProgram(pid=pid))


async def resize(link: Link, pid: int, size: TerminalSize) -> None:
    await link.ask(ResizeProgram(pid=pid, size=size))
