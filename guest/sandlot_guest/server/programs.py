"""Start programs, with or without a terminal, and find them by their pid."""

from __future__ import annotations

import asyncio
import errno
import signal
from functools import partial

from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.program import Program
from sandlot_guest.runs.registry import Runs
from sandlot_guest.terminal.program import TerminalProgram
from sandlot_guest.terminal.pseudo_terminal import PseudoTerminal
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.programs import ListedProgram, Programs, ProgramState, StartProgram


async def start(channel: Channel, request: StartProgram, launcher: Launcher, runs: Runs) -> None:
    if not runs.knows(request.id):
        try:
            _start(request, launcher, runs)
        except OSError as error:
            if error.errno == errno.EAGAIN:
                raise Refusal("cannot_start_process", "The sandbox has reached its process limit.") from None
            raise Refusal(
                "invalid_request", f"{request.spec.command[0][:200]} cannot start: {error.strerror}."
            ) from None
    del request.spec  # It may be large, and the request lasts as long as the run.
    run = runs.get(request.id)
    state = ProgramState(id=request.id, pid=run.pid or 0, has_terminal=bool(request.terminal))
    await run.stream_to(channel, state, from_start=True)


def _start(request: StartProgram, launcher: Launcher, runs: Runs) -> None:
    if request.terminal:
        terminal = PseudoTerminal(request.terminal, partial(launcher.launch_program_on_terminal, request))
        on_terminal = TerminalProgram(request, terminal)
        runs.add(request.id, on_terminal, on_terminal.attend(runs))
        return
    child, program = launcher.launch_program(request), Program(request)
    program.adopt(child)
    if not request.keep_stdin_open:
        child.stdin.close()
    runs.add(request.id, program, program.supervise(child))


async def follow(channel: Channel, program: Program) -> None:
    await program.stream_to(channel, program.state, from_start=False)


async def kill(program: Program) -> None:
    program.signal(signal.SIGKILL)
    await asyncio.wait([program.outcome])


def find(runs: Runs, pid: int) -> Program:
    if not (found := next((program for program in _living(runs) if program.pid == pid), None)):
        raise Refusal("run_not_found", f"Process {pid} was not found. It may have ended.")
    return found


def listing(runs: Runs) -> Programs:
    items = [ListedProgram(pid=program.state.pid, spec=program.listed) for program in _living(runs)]
    return Programs(items=sorted(items, key=lambda item: item.pid))


def _living(runs: Runs) -> list[Program]:
    return [run for run in runs.active if isinstance(run, Program) and run.is_alive]
