"""A background run that is treated as a parent process treats its child. See `messages/programs.py`."""

from __future__ import annotations

import shlex
import signal

from sandlot_guest.processes import process_tree
from sandlot_guest.runs.run import Origin, Run
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.programs import ProgramSpec, ProgramState, StartProgram
from sandlot_protocol.messages.runs import StopCause
from sandlot_protocol.messages.terminal import TerminalSize

_LISTED_CHARACTERS = 8192


class Program(Run):
    def __init__(self, request: StartProgram) -> None:
        super().__init__(None, request.output_limit, request.timeout, background=True)
        spec = request.spec
        self.listed = ProgramSpec(
            command=[word[:_LISTED_CHARACTERS] for word in spec.command],
            env={name: value[:_LISTED_CHARACTERS] for name, value in spec.env.items()},
            cwd=spec.cwd,
        )
        self.origin = Origin.now(shlex.join(self.listed.command), None)
        self._id, self._has_terminal = request.id, bool(request.terminal)

    @property
    def state(self) -> ProgramState:
        return ProgramState(id=self._id, pid=self.pid or 0, has_terminal=self._has_terminal)

    @property
    def is_alive(self) -> bool:
        return bool(self._child and not self._child.exit.done())

    def stop(self, cause: StopCause) -> None:
        if cause != "timeout":
            super().stop(cause)
        elif self.is_alive:
            self.cause = self.cause or cause
            self.signal(signal.SIGKILL)

    def signal(self, number: int) -> None:
        if self.pid and self.is_alive:
            process_tree.send([self.pid], number)

    def resize(self, size: TerminalSize) -> None:
        raise Refusal("invalid_request", f"Process {self.pid} has no terminal.")
