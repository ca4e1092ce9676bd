"""Start processes under the process limit, and reap every process that ends, orphans included."""

from __future__ import annotations

import asyncio
import errno
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from sandlot_guest.image import accounts, programs
from sandlot_guest.image.accounts import Account
from sandlot_guest.processes import process_tree, terminal_leader
from sandlot_guest.processes.pipes import ReadEnd, WriteEnd
from sandlot_protocol.framing import Frame
from sandlot_protocol.tasks import spawn

# Room above the limit, so that a call can still clean up after code that used every process.
RESERVED_PROCESSES = 16


class Exit(NamedTuple):
    code: int  # Negative for a signal.
    cpu_seconds: float
    peak_bytes: int

    @classmethod
    def of(cls, wait_status: int, cpu_seconds: float, peak_kilobytes: int) -> Exit:
        return cls(os.waitstatus_to_exitcode(wait_status), cpu_seconds, 1024 * peak_kilobytes)


class TerminalShell(NamedTuple):
    pid: int
    leader: int
    tag: int
    argv: Sequence[str]
    exit: asyncio.Future[Exit]


@dataclass
class Child:
    pid: int
    tag: int
    exit: asyncio.Future[Exit]
    stdin: WriteEnd
    outputs: dict[Frame, ReadEnd]
    orders: WriteEnd | None  # Only a Python worker takes orders.
    own_shm: int | None = None  # The descriptor of its /dev/shm, if that is not the guest's.

    def order(self, data: bytes, *, last: bool = True) -> Child:
        """The order before it must have been read."""
        assert self.orders
        if (rest := self.orders.write_what_fits(data)) or last:
            spawn("orders", self.orders.write(rest, close=last))
        return self

    def close_inputs(self) -> None:
        self.stdin.close()
        if self.orders:
            self.orders.close()

    def discard(self) -> None:
        if not self.exit.done():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self.close_inputs()
        self.close_shm()
        for pipe in self.outputs.values():
            pipe.close()

    def close_shm(self) -> None:
        if self.own_shm is not None:
            os.close(self.own_shm)
            self.own_shm = None


class ChildPipes:
    """The pipes of a process that is about to start: its standard streams, then a worker's orders and report."""

    def __init__(self, account: Account | None, *, worker: bool) -> None:
        is_inward = (True, False, False, True, False)[: 5 if worker else 3]
        pairs = [os.pipe()[:: -1 if inward else 1] for inward in is_inward]
        self._ours, self._theirs = zip(*pairs, strict=True)
        if account:
            for pipe in self._theirs[:3]:
                os.fchown(pipe, account.uid, -1)  # Or it could not open /dev/stdout.

    @contextmanager
    def handing_over(self) -> Iterator[Sequence[int]]:
        """The process's ends, which are closed here afterwards."""
        try:
            yield self._theirs
        except BaseException:
            self.abandon()
            raise
        finally:
            _close(*self._theirs)

    def abandon(self) -> None:
        _close(*self._ours)

    def child(self, pid: int, tag: int, ended: asyncio.Future[Exit]) -> Child:
        stdin, stdout, stderr, *extra = self._ours
        outputs = {Frame.STDOUT: ReadEnd(stdout), Frame.STDERR: ReadEnd(stderr)}
        if extra:
            outputs[Frame.REPORT] = ReadEnd(extra[1])
        return Child(pid, tag, ended, WriteEnd(stdin), outputs, WriteEnd(extra[0]) if extra else None)


class Children:
    # Waiting for a fork server holds up the whole guest. Past this, a new interpreter is the better bet.
    fork_seconds = 1.0

    def __init__(self, process_limit: int) -> None:
        self.process_limit = process_limit
        self.threads = 0  # Counted only where there is a browser, which has hundreds.
        self._waiting: dict[int, asyncio.Future[Exit]] = {}
        self._started: dict[int, subprocess.Popen[bytes]] = {}  # One that is dropped would reap its own process.
        self._never_stopped: set[int] = set()
        ceiling = process_limit + 2 * RESERVED_PROCESSES
        resource.setrlimit(resource.RLIMIT_NPROC, (ceiling, ceiling))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self.reap)

    def at_limit(self) -> bool:
        # Threads count against the limit but are not listed, and the guest may have a few.
        return len(process_tree.pids()) + self.threads >= self.process_limit - 2

    def require_room_for_long_process(self) -> None:
        """For a process that may never end. It leaves half of the reserve to the calls that clean up."""
        if len(process_tree.pids()) + self.threads >= self.process_limit + RESERVED_PROCESSES // 2:
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    def start(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        *,
        worker: bool = False,
        keep: Sequence[int] = (),
        account: Account | None = None,
        leads: bool = True,
    ) -> Child:
        """A worker's last two arguments name the pipes for its orders and its report. It inherits `keep` too.

        It has a new process group. Unless it `leads` that, it can call `setsid`.
        """
        limit = self._next_limit()
        group: dict[str, Any] = {"start_new_session": True} if leads else _joining_new_group()
        pipes = ChildPipes(account, worker=worker)
        with (
            pipes.handing_over() as (stdin, stdout, stderr, *extra),
            process_tree.new_tag() as tag,
            accounts.starting_as(account) as user,
        ):
            process = subprocess.Popen(
                [*argv, *map(str, extra)],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[*extra, *keep],
                env=env,
                cwd=cwd,
                **group,
                **user,
            )
        return pipes.child(process.pid, tag, self._watch(process, limit))

    def start_fork_server(self, command: Sequence[str], env: Mapping[str, str], control: int) -> Child:
        return self.start([*command, str(control)], env, "/", keep=[control], account=accounts.default())

    def start_within(
        self,
        tag: int,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str,
        streams: Sequence[int],
        umask: int,
        account: Account,
    ) -> tuple[int, asyncio.Future[Exit]]:
        """As one more process of the run that has that tag, on that run's streams."""
        limit, (stdin, stdout, stderr) = self._next_limit(), streams
        with process_tree.tagged(tag):
            process = subprocess.Popen(
                argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=cwd,
                umask=umask,
                start_new_session=True,
                **accounts.for_popen(account),
            )
        return process.pid, self._watch(process, limit)

    def start_on_terminal(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, terminal: int, account: Account | None
    ) -> TerminalShell:
        self.require_room_for_long_process()
        limit = self._next_limit()
        leaders_tag = process_tree.unused_tag()  # Ending the shell's jobs must spare it.
        if account:
            os.fchown(terminal, account.uid, -1)
        reported, report = os.pipe()
        try:
            with process_tree.new_tag() as tag:
                process = subprocess.Popen(
                    argv,
                    stdin=terminal,
                    stdout=terminal,
                    stderr=terminal,
                    env=env,
                    cwd=cwd,
                    start_new_session=True,
                    preexec_fn=lambda: terminal_leader.split(report, leaders_tag, limit),
                    **accounts.for_popen(account),
                )
            shell = int(os.read(reported, 16))
        except subprocess.SubprocessError:  # The leader could not fork.
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
        finally:
            _close(reported, report)
        process_tree.stop_if_frozen(shell)
        return TerminalShell(shell, process.pid, tag, argv, self._watch(process, limit))

    def _next_limit(self) -> int:
        return self.process_limit + (RESERVED_PROCESSES if self.at_limit() else 0)

    def _watch(self, process: subprocess.Popen[bytes], limit: int) -> asyncio.Future[Exit]:
        _limit_processes(process.pid, limit)
        self._started[process.pid] = process
        return self.expect(process.pid)

    def expect(self, pid: int) -> asyncio.Future[Exit]:
        """Its end is seen here if it is the guest's child by then. Otherwise its parent calls for `settle`."""
        process_tree.stop_if_frozen(pid)
        ended = self._waiting[pid] = asyncio.get_running_loop().create_future()
        return ended

    def is_ours(self, pid: int) -> bool:
        """Whether the guest asked for it, and not code in the sandbox."""
        return pid in self._waiting

    def settle(self, pid: int, ending: Exit) -> None:
        self._never_stopped.discard(pid)
        if process := self._started.pop(pid, None):
            process.returncode = ending.code
        if ended := self._waiting.pop(pid, None):
            ended.set_result(ending)

    def settle_vanished(self, pids: Set[int]) -> None:
        """For the children of a process that was killed, perhaps between reaping one and saying so."""
        for pid in pids - set(process_tree.pids()):
            self.settle(pid, Exit(-signal.SIGKILL, 0, 0))

    def continue_if_stopped(self, pid: int) -> None:
        """For a process that reports the ends of others: if code stops it, it is continued."""
        self._never_stopped.add(pid)

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (changed := os.wait4(-1, os.WNOHANG | os.WUNTRACED))[0]:
                pid, status, usage = changed
                if not os.WIFSTOPPED(status):
                    self.settle(pid, Exit.of(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss))
                elif pid in self._never_stopped:
                    os.kill(pid, signal.SIGCONT)


def _joining_new_group() -> dict[str, Any]:
    """The group's leader exits at once. The group lasts until that is reaped, which is after the caller has joined it.

    In gVisor this takes a sixth of the time of a second fork.
    """
    path = programs.BUSYBOX if programs.IN_TOOLKIT else "/bin/true"
    leader = os.posix_spawn(path, ["true"], {}, setpgroup=0)
    return {"process_group": leader} if sys.version_info >= (3, 11) else {"preexec_fn": lambda: os.setpgid(0, leader)}


def _limit_processes(pid: int, limit: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # One of another user keeps the guest's own limit.
        process_tree.set_limit(pid, resource.RLIMIT_NPROC, (limit, limit))


def _close(*fds: int) -> None:
    for fd in fds:
        os.close(fd)
