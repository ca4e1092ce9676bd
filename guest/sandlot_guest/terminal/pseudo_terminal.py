"""A pseudo-terminal with a program on it, from its start to its hang-up."""

from __future__ import annotations

import asyncio
import fcntl
import os
import signal
import struct
import termios
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress

from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import TerminalShell
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_guest.terminal.keyboard import Keys
from sandlot_protocol.messages.terminal import TerminalSize
from sandlot_protocol.tasks import spawn

# The leader ends a shell that ignores the hang-up. This is for a leader that was stopped.
_HANG_UP_SECONDS = 30
# A job that outlives the shell may write without end.
_LAST_READS = 64


class PseudoTerminal:
    def __init__(self, size: TerminalSize, launch: Callable[[int], TerminalShell]) -> None:
        """`launch` takes the program's end of the terminal."""
        self._master, slave = os.openpty()
        try:
            self._set_size(size)
            slave_path, self.shell = os.ttyname(slave), launch(slave)
        except BaseException:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        self._screen, self.keys = ReadEnd(os.dup(self._master)), Keys(os.dup(self._master), slave_path)

    async def output(self) -> AsyncIterator[bytes]:
        while not self._screen.closed:
            await self._screen.ready()
            if data := _take(self._screen):
                yield data

    def last_output(self) -> Iterator[bytes]:
        """Once the shell has exited."""
        for _ in range(_LAST_READS):
            if not (data := _take(self._screen)):
                break
            yield data

    def resize(self, size: TerminalSize) -> None:
        self._set_size(size)
        # gVisor neither sends this signal nor tells us which job is in the foreground, so all of them get it.
        process_tree.send(process_tree.in_session(self.shell.leader), signal.SIGWINCH)

    def close(self) -> None:
        """Hang up, if the shell still runs."""
        self._screen.close()
        self.keys.close()
        spawn("hang-up", _hang_up(self.shell, ReadEnd(self._master)))

    def _set_size(self, size: TerminalSize) -> None:
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", size.rows, size.cols, 0, 0))


def _take(screen: ReadEnd) -> bytes:
    try:
        return screen.take()
    except OSError:  # A terminal that nobody holds any more gives EIO, not an end of file.
        screen.close()
        return b""


async def _discard(screen: ReadEnd) -> None:
    while not screen.closed:
        await screen.ready()
        _take(screen)


async def _hang_up(shell: TerminalShell, screen: ReadEnd) -> None:
    """The terminal stays open meanwhile: a shell that reads its end would exit and leave its jobs running."""
    discarding = spawn("screen", _discard(screen))
    try:
        _signal_leader(shell, signal.SIGHUP)
        await asyncio.wait([shell.exit], timeout=_HANG_UP_SECONDS)
    finally:
        with suppress(OSError):
            if os.getsid(shell.pid) == shell.leader:
                os.killpg(shell.pid, signal.SIGKILL)
        _signal_leader(shell, signal.SIGKILL)
        discarding.cancel()
        screen.close()


def _signal_leader(shell: TerminalShell, number: int) -> None:
    if not shell.exit.done():
        process_tree.send([shell.leader], number)
