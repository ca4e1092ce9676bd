"""A program on a pseudo-terminal. It is a run, so it outlives its caller."""

from __future__ import annotations

import asyncio
import signal
from functools import partial
from typing import Any

from sandlot_guest.processes.children import Exit
from sandlot_guest.runs.program import Program
from sandlot_guest.runs.registry import Runs
from sandlot_guest.terminal.pseudo_terminal import PseudoTerminal
from sandlot_protocol.framing import Frame
from sandlot_protocol.messages.programs import StartProgram
from sandlot_protocol.messages.runs import StopCause
from sandlot_protocol.messages.terminal import TerminalSize
from sandlot_protocol.tasks import spawn


class TerminalProgram(Program):
    """It has no tag, so the watchdog ends a greedy job and spares the shell."""

    def __init__(self, request: StartProgram, terminal: PseudoTerminal) -> None:
        super().__init__(request)
        self.pid = terminal.shell.pid
        self._terminal = terminal
        self._killed: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def is_alive(self) -> bool:
        return not self._terminal.shell.exit.done()

    async def attend(self, runs: Runs) -> Exit:
        """Collect what it shows until it exits or is killed."""
        terminal, shell, show = self._terminal, self._terminal.shell, partial(self.output.add, Frame.STDOUT)
        timer = asyncio.get_running_loop().call_later(self.timeout, self.stop, "timeout")
        showing = spawn("screen", self._show())
        either: list[asyncio.Future[Any]] = [shell.exit, self._killed]
        with runs.watching_terminal(shell, show):
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        timer.cancel()
        showing.cancel()
        for data in terminal.last_output():
            show(data)
        terminal.close()
        ending = await shell.exit
        return ending._replace(code=-signal.SIGKILL) if self._killed.done() else ending

    def stop(self, cause: StopCause) -> None:
        if cause != "disk" and self.is_alive:  # `TerminalJobs` sees to that.
            self.cause = self.cause or cause
            self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        """A kill is a hang-up, which ends the shell's jobs too, in the order that `terminal_leader` explains."""
        if number != signal.SIGKILL:
            super().signal(number)
        elif self.is_alive and not self._killed.done():
            self._killed.set_result(None)

    async def feed(self, data: bytes, *, close: bool = False) -> bool:
        """A terminal has no end of input to send. Ctrl-D is typed like any key."""
        if was_open := not self._terminal.keys.closed:
            await self._terminal.keys.type(data)
        return was_open or not data

    def resize(self, size: TerminalSize) -> None:
        if not self._terminal.keys.closed:
            self._terminal.resize(size)

    async def _show(self) -> None:
        async for data in self._terminal.output():
            self.output.add(Frame.STDOUT, data)
            await self.output.followers_caught_up()
