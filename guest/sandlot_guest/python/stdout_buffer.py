"""A Python worker's buffer for floods of printing, since each write is a slow system call in gVisor.

A worker's streams are unbuffered. Only after many writes in quick succession does stdout go into a buffer, which is a
file in memory. The guest takes from it too, so its text arrives even if the code then blocks, crashes or is killed.
"""

from __future__ import annotations

import _thread
import fcntl
import io
import mmap
import os
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

# The file begins with where its waiting text starts and ends. Whoever takes that text holds the file's lock.
HEADER = struct.Struct("II")
FILE_BYTES = 256 * 1024
_FLOOD_WRITES = 500
_QUIET_SECONDS = 0.25
# Code that flushes more often than this gains nothing from a buffer.
_FEWEST_WRITES_PER_FLUSH = 8
_PROCESS_STARTS = {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.system", "subprocess.Popen"}


def path_of(pid: int) -> str:
    return f"/dev/shm/.sandlot-stdout-{pid}"


class StdoutBuffer:
    """It goes beneath `sys.stdout`, which stays the same object."""

    def __init__(self) -> None:
        streams: Any = sys.__stdout__, sys.__stderr__
        self._stdout, self._stderr = (stream.buffer for stream in streams)
        self._pipe = os.fstat(1)
        self._path = path_of(os.getsid(0))  # The guest knows the process that leads the session.
        self._lock = _thread.RLock()
        self._is_allowed = self._is_buffering = False
        self._writes = 0
        self._last_write = 0.0
        self._file = -1
        self._memory = memoryview(b"")
        self._bounds = memoryview(b"")
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def start(self) -> None:
        self._is_allowed, self._writes = True, 0
        self._stdout.write, self._stdout.flush = self._write, self._flush
        self._stderr.write = self._write_stderr

    def stop(self) -> None:
        with suppress(OSError):
            self._stop_buffering()
        self._detach()

    def _detach(self) -> None:
        self._is_allowed = self._is_buffering = False
        for stream, method in [(self._stdout, "write"), (self._stdout, "flush"), (self._stderr, "write")]:
            vars(stream).pop(method, None)

    def _write(self, data: Any) -> int:
        now = time.monotonic()
        is_flood, self._last_write = now - self._last_write < _QUIET_SECONDS, now
        if is_flood and type(data) is bytes:
            size, bounds = len(data), self._bounds
            # With no call in this block, no other thread and no signal handler can run in the middle of it.
            if self._is_buffering and (end := bounds[1] + size) <= FILE_BYTES:
                self._memory[end - size : end] = data
                bounds[1] = end
                self._writes += 1
                return size
        with self._lock:
            if is_flood:
                self._drain()
                self._writes += 1
            else:
                self._stop_buffering()
            written = io.FileIO.write(self._stdout, data)
            if self._writes == _FLOOD_WRITES and self._is_allowed and not self._is_buffering:
                with suppress(OSError):  # With no room for the file, it is only slower.
                    self._start_buffering()
            return written

    def _write_stderr(self, data: Any) -> int:
        self._flush()
        return io.FileIO.write(self._stderr, data)

    def _flush(self) -> None:
        if self._is_buffering and self._writes:
            if self._writes < _FEWEST_WRITES_PER_FLUSH:
                self._stop_buffering()
            self._drain()
            self._writes = 0

    def _start_buffering(self) -> None:
        self._writes = 0
        # The guest must not take what the code has sent elsewhere.
        if os.path.samestat(os.fstat(1), self._pipe):
            if self._file < 0:
                self._open_file()
                self._watch_other_writers()
            self._is_buffering = True

    def _stop_buffering(self) -> None:
        with self._lock:
            was_buffering, self._is_buffering, self._writes = self._is_buffering, False, 0
            if was_buffering:
                self._send_waiting()

    def _drain(self) -> None:
        with self._lock:
            if self._is_buffering:
                self._send_waiting()

    def _send_waiting(self) -> None:
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            bounds, memory = self._bounds, self._memory.obj
            waiting, bounds[1], bounds[0] = memory[bounds[0] : bounds[1]], HEADER.size, HEADER.size  # type: ignore[index]
            while waiting:
                waiting = waiting[io.FileIO.write(self._stdout, waiting) :]
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _open_file(self) -> None:
        file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            os.posix_fallocate(file, 0, FILE_BYTES)  # Or a full disk would be a SIGBUS later.
            self._memory = memoryview(mmap.mmap(file, FILE_BYTES))
        except OSError:
            os.close(file)
            raise
        self._file, self._bounds = file, self._memory[: HEADER.size].cast("I")
        self._bounds[0], self._bounds[1] = HEADER.size, HEADER.size

    def _watch_other_writers(self) -> None:
        """What was printed goes out before a new process or the descriptor itself can write."""

        def before_process(event: str, _: object, starts: set[str] = _PROCESS_STARTS) -> None:
            if event in starts:
                self._flush()

        sys.addaudithook(before_process)
        os.write = _preceded(os.write, lambda fd=None, *_: self._flush() if fd in (1, 2) else None)
        os.dup2 = _preceded(os.dup2, lambda *_: self._stop_buffering())

    def _leave_to_parent(self) -> None:
        self._lock = _thread.RLock()
        self._detach()


def _preceded(function: Any, before: Callable[..., object]) -> Any:
    @wraps(function)
    def both(*arguments: object, **options: object) -> object:
        before(*arguments)
        return function(*arguments, **options)

    return both
