"""Take what a Python worker has printed into its `stdout_buffer`, and not yet into its pipe."""

from __future__ import annotations

import asyncio
import fcntl
import os
from contextlib import suppress

from sandlot_guest.processes.pipes import ReadEnd
from sandlot_guest.python.stdout_buffer import FILE_BYTES, HEADER, path_of
from sandlot_guest.runs.output import Output
from sandlot_protocol.framing import Frame

_POLL_SECONDS = 0.05


class BufferedOutput:
    def __init__(self, pid: int, pipe: ReadEnd, own_shm: int | None = None) -> None:
        """One that has its own /dev/shm is process 1 in its own eyes."""
        self._path = path_of(pid) if own_shm is None else os.path.basename(path_of(1))
        self._shm = own_shm
        self._pipe = pipe
        self._file: int | None = None
        self._output: Output | None = None
        self._next_poll: asyncio.TimerHandle | None = None

    def follow(self, output: Output | None) -> None:
        """Add to that output from now on."""
        if self._next_poll:
            self._next_poll.cancel()
        self._output = output
        if output:
            self._next_poll = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll)

    def finish(self) -> None:
        """Once the worker has exited."""
        self._take(has_exited=True)
        self.follow(None)
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _poll(self) -> None:
        # Leaving it there makes a slow follower slow the writer, as a pipe would.
        if self._output and not self._output.has_slow_follower:
            self._take(has_exited=False)
        self.follow(self._output)

    def _take(self, *, has_exited: bool) -> None:
        with suppress(OSError):  # It has printed little, or is writing to the pipe right now.
            if self._file is None:
                self._file = os.open(self._path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=self._shm)
                os.unlink(self._path, dir_fd=self._shm)
            if not has_exited:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                if self._output and (waiting := _take_waiting(self._file)):
                    # All that is in the pipe came first.
                    for chunk in [*self._pipe.take_waiting(), waiting]:
                        self._output.add(Frame.STDOUT, chunk)
            finally:
                fcntl.flock(self._file, fcntl.LOCK_UN)


def _take_waiting(file: int) -> bytes:
    header = os.pread(file, HEADER.size, 0).ljust(HEADER.size, b"\0")
    start, end = HEADER.unpack(header)
    if not HEADER.size <= start < end <= FILE_BYTES:
        return b""
    os.pwrite(file, header[HEADER.size // 2 :], 0)
    return os.pread(file, end - start, start)
