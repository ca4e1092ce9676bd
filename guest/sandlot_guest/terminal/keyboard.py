"""Type on a terminal, so that Ctrl-C and its like work as they do on Linux.

Linux acts on such a key at once, and discards the input that no program has read. gVisor does not look at a key until
the lines before it have been read, so the guest discards those itself.
"""

from __future__ import annotations

import os
import termios
from contextlib import suppress

from sandlot_guest.processes.pipes import WriteEnd

_SIGNAL_KEYS = (termios.VINTR, termios.VQUIT, termios.VSUSP)
_DISABLED = b"\0"
# Each read takes one line. A program that holds the terminal's other end could supply them without end.
_MOST_READS = 20_000


class Keys(WriteEnd):
    def __init__(self, master: int, slave_path: str) -> None:
        super().__init__(master)
        self._slave_path = slave_path

    async def type(self, data: bytes) -> None:
        with suppress(OSError, termios.error):
            if not self.closed and (at := _last_signal_key(self._fd, data)) >= 0:
                self.write_what_fits(data[:at])
                _discard_input(self._slave_path)
                data = data[at:]
        with suppress(OSError):
            await self.write(data)


def _last_signal_key(master: int, data: bytes) -> int:
    _, _, _, flags, _, _, characters = termios.tcgetattr(master)
    if not flags & termios.ISIG or flags & termios.NOFLSH:
        return -1
    return max((data.rfind(characters[key]) for key in _SIGNAL_KEYS if characters[key] != _DISABLED), default=-1)


def _discard_input(slave_path: str) -> None:
    # It is not kept open, or the master would never see that the last program has left.
    slave = os.open(slave_path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    try:
        termios.tcflush(slave, termios.TCIFLUSH)
    except termios.error:  # Older gVisors lack it.
        with suppress(BlockingIOError):
            for _ in range(_MOST_READS):
                os.read(slave, 4096)
    finally:
        os.close(slave)
