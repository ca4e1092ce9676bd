"""The guest's side of a fork server, and the spare worker that it has forked ahead."""

from __future__ import annotations

import asyncio
import json
import os
import select
import socket
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sandlot_guest.image import accounts
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Child, ChildPipes, Children, Exit
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_guest.python.quick_exit import EXIT_REPORT
from sandlot_protocol.tasks import spawn

_MESSAGE_BYTES = 8192


class ForkClient:
    def __init__(
        self, children: Children, command: Sequence[str], env: Mapping[str, str], preload: Sequence[str]
    ) -> None:
        """Raises `OSError` if the server cannot be started."""
        self._children = children
        self._loop = asyncio.get_running_loop()
        self._control, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._server = children.start_fork_server([*command, ",".join(preload)], env, theirs.fileno())
        self._is_slow_to_load = bool(preload)
        self._is_retired = False
        self._asked: tuple[ChildPipes, ReadEnd] | None = None
        self._deadline: float | None = None  # Runs share one wait for each fork.
        self._spare: Child | None = None
        self._workers: set[int] = set()
        self.loaded: asyncio.Future[str | None] = self._loop.create_future()  # What went wrong, if anything.
        self._control.setblocking(False)
        self._loop.add_reader(self._control, self._receive)
        self._server.exit.add_done_callback(self._server_ended)
        children.continue_if_stopped(self._server.pid)

    @property
    def tag(self) -> int:
        return self._server.tag

    @property
    def alive(self) -> bool:
        return not self._is_retired and not self._server.exit.done()

    def prepare(self) -> None:
        """Ask for a spare, unless there is one."""
        if self._spare and self._spare.exit.done():
            self._drop_spare()
        if self.alive and not (self._spare or self._asked or self._children.at_limit()):
            with suppress(OSError):  # The next run starts an interpreter instead, and reports what is wrong.
                self._ask()

    def take(self) -> Child | None:
        """A worker that waits for its order, unless none is to be had soon."""
        self.prepare()
        if self._asked and (self.loaded.done() or not self._is_slow_to_load):
            self._deadline = self._deadline or time.monotonic() + self._children.fork_seconds
            poll = select.poll()
            poll.register(self._control, select.POLLIN)
            while self._asked and poll.poll(1000 * max(0, self._deadline - time.monotonic())):
                self._receive()
        worker, self._spare = self._spare, None
        return worker

    def retire(self) -> None:
        """The server exits, and the guest inherits the workers that are still running."""
        self._is_retired = True
        self._drop_spare()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)
        if not self.loaded.done():
            self._server.discard()

    def _ask(self) -> None:
        pipes = ChildPipes(accounts.default(), worker=True)
        with pipes.handing_over() as ends:
            ours, theirs = os.pipe()
            exit_pipe = ReadEnd(ours)
            try:
                socket.send_fds(self._control, [b"\0"], [*ends, theirs])
            except OSError:
                exit_pipe.close()
                raise
            finally:
                os.close(theirs)
        self._asked, self._deadline = (pipes, exit_pipe), None

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.discard()
            self._spare = None

    def _receive(self) -> bool:
        """Return whether there was a message."""
        try:
            data, attached, _, _ = socket.recv_fds(self._control, _MESSAGE_BYTES, 1)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._hang_up()
            return False
        message = json.loads(data)
        if "loaded" in message:
            self.loaded.set_result(message["loaded"])
        elif "forked" in message:
            self._adopt(message["forked"], *attached)
        elif (pid := message["ended"][0]) in self._workers:
            self._workers.remove(pid)
            self._children.settle(pid, Exit.of(*message["ended"][1:]))
        else:
            self.retire()  # A worker died before it gave its pid, and its pipes will never be claimed.
        return True

    def _adopt(self, pid: int | None, shm: int | None = None) -> None:
        if self._asked:
            (pipes, exit_pipe), self._asked = self._asked, None
            if pid:
                self._workers.add(pid)
                self._spare = pipes.child(pid, process_tree.retag(pid), self._children.expect(pid))
                self._spare.own_shm = shm
                spawn("exit report", self._read_exit_report(pid, exit_pipe))
            else:
                pipes.abandon()
                exit_pipe.close()
        if self._is_retired:
            self._drop_spare()

    async def _read_exit_report(self, pid: int, pipe: ReadEnd) -> None:
        """A worker with nothing left to do says how it will exit, and its run does not wait for the kernel."""
        await pipe.ready()
        if len(report := pipe.take()) == EXIT_REPORT.size:
            code, microseconds, peak_kilobytes = EXIT_REPORT.unpack(report)
            self._children.settle(pid, Exit(code, microseconds / 1e6, 1024 * peak_kilobytes))
        self._loop.call_later(0.001, pipe.close)  # After the run's reply.

    def _hang_up(self) -> None:
        self._is_retired = True
        self._adopt(None)
        if self._control.fileno() >= 0:
            self._loop.remove_reader(self._control)
            self._control.close()

    def _server_ended(self, ending: asyncio.Future[Exit]) -> None:
        while self._receive():
            pass
        self._hang_up()
        self._server.discard()
        if not self.loaded.done():
            code = ending.result().code
            how = "was killed, as happens at the memory limit" if code == -9 else f"exited with code {code}"
            self.loaded.set_result(f"the process that imported its modules {how}")
        self._children.settle_vanished(self._workers)
