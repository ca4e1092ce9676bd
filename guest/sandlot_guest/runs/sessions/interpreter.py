"""The guest's side of a session's worker, whose pipes outlast any one cell."""

from __future__ import annotations

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any

from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Child, Exit
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_guest.python import orders
from sandlot_guest.python.cells import HEADER
from sandlot_guest.python.orders import Order
from sandlot_guest.runs.buffered_output import BufferedOutput
from sandlot_guest.runs.run import Run
from sandlot_protocol.framing import MAX_REPORT_BYTES, Frame
from sandlot_protocol.tasks import spawn


class Interpreter:
    def __init__(self, child: Child) -> None:
        self.tag = child.tag
        self.cells_begun = 0
        self.listener: Run | None = None  # What is printed while there is none is dropped.
        # Done once it waits for a cell, or has exited.
        self.idle: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        self._child = child
        self._killed = False
        self._printed = {kind: child.outputs[kind] for kind in (Frame.STDOUT, Frame.STDERR)}
        self._buffered = BufferedOutput(child.pid, child.outputs[Frame.STDOUT])
        child.stdin.close()
        child.exit.add_done_callback(self._exited)
        for kind, pipe in self._printed.items():
            spawn("session output", self._pump(kind, pipe))
        spawn("session reports", self._read_reports(child.outputs[Frame.REPORT]))

    @property
    def alive(self) -> bool:
        return not self._killed and not self._child.exit.done()

    def begin(self, order: Order) -> None:
        """A tag for each cell tells its processes from those that earlier cells left running."""
        self.tag = process_tree.retag(self._child.pid)
        self.cells_begun += 1
        self.idle = asyncio.get_running_loop().create_future()
        self._buffered.follow(self.listener.output if self.listener else None)
        self._child.order(orders.line(order), last=False)

    def signal(self, number: int) -> None:
        if not self._child.exit.done():
            with suppress(ProcessLookupError):
                os.kill(self._child.pid, number)

    def kill_cells_processes(self) -> None:
        process_tree.kill_all_except(self.tag, spared=self._child.pid)

    def kill(self) -> None:
        self._killed = True
        process_tree.kill(self.tag)
        self.signal(signal.SIGKILL)

    def _exited(self, ending: asyncio.Future[Exit]) -> None:
        self._child.close_inputs()
        self._child.outputs[Frame.REPORT].close()
        self._buffered.finish()
        # The process's own CPU time is that of all its cells.
        self._settle(ending.result()._replace(cpu_seconds=0))

    def _settle(self, ending: Exit, report: bytes = b"") -> None:
        if self.idle.done():
            return
        if self.listener:
            # The worker printed before it reported, so the rest of the cell's output is in the pipes by now.
            for kind, pipe in self._printed.items():
                for chunk in pipe.take_waiting():
                    self.listener.output.add(kind, chunk)
            self.listener.output.add(Frame.REPORT, report)
        self._buffered.follow(None)
        self.idle.set_result(ending)

    async def _read_reports(self, pipe: ReadEnd) -> None:
        received = bytearray()
        while not pipe.closed:
            await pipe.ready()
            received += pipe.take()
            if len(received) < HEADER.size:
                continue
            code, cpu_seconds, peak_bytes, length = HEADER.unpack_from(received)
            if length > MAX_REPORT_BYTES or len(received) > HEADER.size + length:
                self.kill()  # The code wrote to the pipe itself, so no later report could be told apart.
                return
            if len(received) == HEADER.size + length:
                self._settle(Exit(code, cpu_seconds, peak_bytes), bytes(received[HEADER.size :]))
                received.clear()

    async def _pump(self, kind: Frame, pipe: ReadEnd) -> None:
        while not pipe.closed:
            await pipe.ready()
            data = pipe.take()
            if not (run := self.listener):
                continue
            run.output.add(kind, data)
            if run.output.followed:
                # A follower that has stalled must not hold up the next cell.
                caught_up: asyncio.Future[Any] = asyncio.ensure_future(run.output.followers_caught_up())
                await asyncio.wait([caught_up, run.outcome], return_when=asyncio.FIRST_COMPLETED)
                caught_up.cancel()
