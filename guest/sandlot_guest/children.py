"""Start processes under the process limit, and reap every process that ends, orphans included."""

from __future__ import annotations

import asyncio
import fcntl
import os
import resource
import signal
import subprocess
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sandlot_guest import process_tree
from sandlot_guest.pipes import ReadEnd, WriteEnd
from sandlot_guest.wire import Frame

# Room above the limit, so that a call can still clean up after code that used every process.
RESERVED_PROCESSES = 16


class Exit(NamedTuple):
    code: int  # Negative for a signal.
    cpu_seconds: float
    peak_bytes: int


@dataclass
class Child:
    pid: int
    tag: int
    exit: asyncio.Future[Exit]
    stdin: WriteEnd
    outputs: dict[Frame, ReadEnd]
    orders: WriteEnd | None  # Only a Python worker takes orders.

    def close_inputs(self) -> None:
        self.stdin.close()
        if self.orders:
            self.orders.close()

    def discard(self) -> None:
        if not self.exit.done():
            os.kill(self.pid, signal.SIGKILL)
        self.close_inputs()
        for pipe in self.outputs.values():
            pipe.close()


class Children:
    def __init__(self, process_limit: int) -> None:
        self.process_limit = process_limit
        self.threads = 0  # Counted only where there is a browser, which has hundreds.
        self._waiting: dict[int, tuple[subprocess.Popen[bytes], asyncio.Future[Exit]]] = {}
        ceiling = process_limit + 2 * RESERVED_PROCESSES
        resource.setrlimit(resource.RLIMIT_NPROC, (ceiling, ceiling))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self.reap)

    def at_limit(self) -> bool:
        # Threads count against the limit but are not listed, and the guest may have a few.
        return len(process_tree.pids()) + self.threads >= self.process_limit - 2

    def start(self, argv: Sequence[str], env: Mapping[str, str], cwd: str, *, worker: bool = False) -> Child:
        """A worker gets two more pipes, for its orders and its report, named by its last two arguments."""
        limit = self._next_limit()
        inward = [os.pipe() for _ in range(1 + worker)]
        outward = [os.pipe() for _ in range(2 + worker)]
        extra = [inward[1][0], outward[2][1]] if worker else []
        try:
            with process_tree.new_tag() as tag:
                process = subprocess.Popen(
                    [*argv, *map(str, extra)],
                    stdin=inward[0][0],
                    stdout=outward[0][1],
                    stderr=outward[1][1],
                    pass_fds=extra,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                )
        except BaseException:
            _close(*(end for _, end in inward), *(end for end, _ in outward))
            raise
        finally:
            _close(*(end for end, _ in inward), *(end for _, end in outward))
        ended = self._watch(process, limit)
        kinds = (Frame.STDOUT, Frame.STDERR, Frame.REPORT)
        outputs = {kind: ReadEnd(end) for kind, (end, _) in zip(kinds, outward, strict=False)}
        return Child(
            process.pid, tag, ended, WriteEnd(inward[0][1]), outputs, WriteEnd(inward[1][1]) if worker else None
        )

    def start_on_terminal(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, terminal: int
    ) -> tuple[int, asyncio.Future[Exit]]:
        limit = self._next_limit()
        with process_tree.new_tag():
            process = subprocess.Popen(
                argv,
                stdin=terminal,
                stdout=terminal,
                stderr=terminal,
                env=env,
                cwd=cwd,
                start_new_session=True,
                preexec_fn=_take_terminal,
            )
        return process.pid, self._watch(process, limit)

    def _next_limit(self) -> int:
        return self.process_limit + (RESERVED_PROCESSES if self.at_limit() else 0)

    def _watch(self, process: subprocess.Popen[bytes], limit: int) -> asyncio.Future[Exit]:
        with suppress(ProcessLookupError):
            resource.prlimit(process.pid, resource.RLIMIT_NPROC, (limit, limit))
        ended: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        self._waiting[process.pid] = process, ended
        return ended

    def reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid in self._waiting:
                process, ended = self._waiting.pop(pid)
                process.returncode = os.waitstatus_to_exitcode(status)
                ended.set_result(Exit(process.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024))


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # A guest that was started in the background inherits these ignored, and Ctrl-C would do nothing.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


def _close(*fds: int) -> None:
    for fd in fds:
        os.close(fd)
