"""Stop what runs on a terminal when the sandbox's files pass the disk limit, as every run is stopped."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress

from sandlot_guest.image import programs
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import TerminalShell
from sandlot_protocol.tasks import spawn

_NOTICE = b"\r\nsandlot: The sandbox's files passed its disk limit, so this terminal's jobs were stopped.\r\n"
_LOOKS, _POLL_SECONDS = 100, 0.02


class TerminalJobs:
    def __init__(self, shell: TerminalShell, write: Callable[[bytes], None], overflows: int) -> None:
        self._shell, self._tag = shell.pid, shell.tag
        self._interactive = os.fsencode("\0".join([*shell.argv, ""])) if _is_interactive(shell.argv) else None
        self._write = write
        self._overflows = overflows

    def note_overflows(self, overflows: int) -> None:
        """An interactive shell is spared, so that its user can delete files."""
        if overflows == self._overflows:
            return
        self._overflows = overflows
        with suppress(OSError), open(f"/proc/{self._shell}/cmdline", "rb") as command:
            if command.read() == self._interactive:
                os.kill(self._shell, signal.SIGSTOP)
                # The signal goes first, or the shell would go on with its loop or its line.
                os.kill(self._shell, signal.SIGINT)
                process_tree.kill_all_except(self._tag, spared=self._shell)
                spawn("shell", self._continue_after_jobs())
            else:
                process_tree.kill(self._tag)
            self._write(_NOTICE)

    async def _continue_after_jobs(self) -> None:
        """The shell must not take its terminal back while they are still ending: see `terminal_leader`."""
        for _ in range(_LOOKS):
            if not process_tree.members(self._tag, spared=self._shell):
                break
            await asyncio.sleep(_POLL_SECONDS)
        process_tree.send([self._shell], signal.SIGCONT)
        process_tree.stop_if_frozen(self._shell)


def _is_interactive(argv: Sequence[str]) -> bool:
    return [word for word in argv if word not in ("-i", "-l")] in (programs.shell(), programs.bash())
