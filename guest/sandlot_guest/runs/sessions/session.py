"""One session: its cells take turns in a worker, which is started again if it dies."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable
from typing import Any

from sandlot_guest.processes.children import Child, Exit
from sandlot_guest.python.orders import Order
from sandlot_guest.runs.run import Run
from sandlot_guest.runs.sessions.cell_input import CellInput
from sandlot_guest.runs.sessions.interpreter import Interpreter
from sandlot_protocol.messages.runs import SessionOutcome, StopCause

# An interrupt is lost if it comes just before the cell starts, or during `os.system`, so it is repeated.
_INTERRUPTS = 3
_SECONDS_PER_INTERRUPT = 1.5


class Cell(Run):
    def __init__(self, fingerprint: str | None, output_limit: int, timeout: float) -> None:
        super().__init__(fingerprint, output_limit, timeout)
        self.is_python = True
        self.interpreter: Interpreter | None = None  # Only during its turn.
        self.stdin: CellInput | None = None  # Only if it stays open, and until the cell ends.
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def tag(self) -> int | None:
        return self.interpreter.tag if self.interpreter else None

    def stop(self, cause: StopCause) -> None:
        if not self.stopped.done() and not self.outcome.done():
            self.cause = self.cause or cause
            self.stopped.set_result(None)

    def signal(self, number: int) -> None:
        if self.interpreter:
            self.interpreter.signal(number)

    async def feed(self, data: bytes, *, close: bool = False) -> bool:
        return await self.stdin.pipe.write(data, close=close) if self.stdin else not data

    async def wait_unless_stopped(self, event: asyncio.Future[Any]) -> None:
        if not event.done():
            await asyncio.wait([event, self.stopped], return_when=asyncio.FIRST_COMPLETED)


class Session:
    def __init__(self, venv: str | None) -> None:
        self.venv = venv
        self._interpreter: Interpreter | None = None
        self._turns: dict[Cell, asyncio.Future[None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._turns)

    @property
    def in_use(self) -> bool:
        return self.busy or self._alive

    @property
    def _alive(self) -> bool:
        return bool(self._interpreter and self._interpreter.alive)

    def enqueue(self, cell: Cell) -> None:
        self._turns[cell] = asyncio.get_running_loop().create_future()
        self._start_next()

    async def perform(self, cell: Cell, order: Order, start_worker: Callable[[], Child]) -> Exit | None:
        """Run a cell that was enqueued. Its timeout covers the wait. None means that it never began."""
        timer = asyncio.get_running_loop().call_later(cell.timeout, cell.stop, "timeout")
        fresh = False
        try:
            await cell.wait_unless_stopped(self._turns[cell])
            if cell.stopped.done():
                return None
            if not self._interpreter or not self._interpreter.alive:
                self._interpreter = Interpreter(start_worker())
            fresh = not self._interpreter.cells_begun
            return await _take_turn(cell, order, self._interpreter)
        finally:
            timer.cancel()
            if cell.stdin:
                cell.stdin.close()
                cell.stdin = None
            cell.session = SessionOutcome(fresh=fresh, alive=self._alive)
            del self._turns[cell]
            self._start_next()

    def end(self) -> None:
        for cell in self._turns:
            cell.stop("cancel")
        if self._interpreter:
            self._interpreter.kill()

    def _start_next(self) -> None:
        if (turn := next(iter(self._turns.values()), None)) and not turn.done():
            turn.set_result(None)


async def _take_turn(cell: Cell, order: Order, interpreter: Interpreter) -> Exit | None:
    cell.interpreter, interpreter.listener = interpreter, cell
    try:
        await cell.wait_unless_stopped(interpreter.idle)
        if cell.stopped.done():
            return None
        if interpreter.alive:
            interpreter.begin(order)
            await cell.wait_unless_stopped(interpreter.idle)
        if cell.stopped.done():
            await _interrupt(interpreter)
        return await interpreter.idle
    finally:
        cell.interpreter = interpreter.listener = None


async def _interrupt(interpreter: Interpreter) -> None:
    for _ in range(_INTERRUPTS):
        # The signal goes first, or a cell that waits for a process would go on to its next line.
        interpreter.signal(signal.SIGINT)
        interpreter.kill_cells_processes()
        if (await asyncio.wait([interpreter.idle], timeout=_SECONDS_PER_INTERRUPT))[0]:
            interpreter.kill_cells_processes()
            return
    interpreter.kill()
