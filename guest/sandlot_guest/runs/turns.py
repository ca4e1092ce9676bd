"""Serve a shared sandbox: one run at a time, each once the last has left nothing."""

from __future__ import annotations

import asyncio
import signal
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Children
from sandlot_guest.python.interpreters import Interpreters
from sandlot_guest.runs.registry import Runs
from sandlot_guest.runs.run import Run
from sandlot_protocol.constants import SHARED_LIFE_SECONDS, SHARED_RUNS
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.base import Done, Request
from sandlot_protocol.messages.runs import CancelRun, FollowRun, RunSpec
from sandlot_protocol.messages.turns import EndTurn, StartedRuns, Supersede, TakeTurn, Turn
from sandlot_protocol.tasks import spawn

_WAIT_SECONDS = 20  # A caller takes a guest that is silent for a minute to be dead.
_UNUSED_SECONDS = 10
_CLEAR_SECONDS = 3
_SEND_SECONDS = 30
_LEFT_BYTES = 1024 * 1024
_ONLY_RUNS = "This sandbox is shared by runs with isolation namespace, and takes no other calls."


class SharedRunQueue:
    def __init__(
        self, runs: Runs, children: Children, interpreters: Interpreters, shared_bytes: Callable[[], int]
    ) -> None:
        """`shared_bytes` gives the size of all the files that are in memory."""
        self._shared_bytes = shared_bytes
        self.is_retired = False
        self._runs = runs
        self._children = children
        self._interpreters = interpreters
        self._waiting: deque[tuple[Channel, asyncio.Future[int]]] = deque()
        self._number = 0
        self._is_taken = False
        self._unused: asyncio.TimerHandle | None = None
        self._runs_left = SHARED_RUNS
        self._retires_at = time.monotonic() + SHARED_LIFE_SECONDS
        self._attempts: dict[str, int] = {}
        self._started: dict[str, list[int]] = {}
        self._own_shared_bytes: int | None = None

    async def serve(self, channel: Channel, request: Request[Any]) -> None:
        match request:
            case TakeTurn():
                await channel.reply(request, await self._take(channel))
            case EndTurn():
                self._end_unused(request.number)
                await channel.reply(request, Done())
            case FollowRun() if request.start and not self._runs.knows(request.id):
                await self._run(channel, request)
            case FollowRun():
                self._end_unused(request.grant.turn if request.grant else 0)
                await self._whole(self._runs.get(request.id, request.fingerprint)).send_to(channel, request.live)
            case CancelRun():
                self._runs.cancel(request.id)
                await channel.reply(request, Done())
            case Supersede():
                self._attempts[request.key] = max(request.attempt, self._attempts.get(request.key, 0))
                await channel.reply_with_document(request, StartedRuns(indexes=self._started.get(request.key, [])))
            case _:
                raise Refusal("invalid_request", _ONLY_RUNS)

    async def _take(self, channel: Channel) -> Turn:
        await self._interpreters.loaded()
        if self._own_shared_bytes is None:
            self._own_shared_bytes = self._shared_bytes()
        self._waiting.append(waiter := (channel, turn := asyncio.get_running_loop().create_future()))
        self._pass_on()
        if not turn.done() and not (await asyncio.wait([turn], timeout=_WAIT_SECONDS))[0]:
            self._waiting.remove(waiter)
            return Turn(number=None)
        return Turn(number=turn.result())

    def _pass_on(self) -> None:
        while self._waiting and not self._is_taken:
            channel, turn = self._waiting.popleft()
            if not channel.is_open:
                turn.set_exception(ConnectionResetError())
            elif self.is_retired or not self._runs_left or time.monotonic() > self._retires_at:
                turn.set_exception(Refusal("retired", "It takes no more runs."))
            else:
                self._number, self._is_taken = self._number + 1, True
                self._unused = asyncio.get_running_loop().call_later(_UNUSED_SECONDS, self._end_unused, self._number)
                turn.set_result(self._number)

    def _claim(self, number: int) -> bool:
        if not self._unused or number != self._number:
            return False
        self._unused.cancel()
        self._unused = None
        return True

    def _end_unused(self, number: int) -> None:
        if self._claim(number):
            self._end()

    def _end(self) -> None:
        self._is_taken = False
        self._pass_on()

    async def _run(self, channel: Channel, request: FollowRun) -> None:
        spec, grant, request.start = request.start, request.grant, None
        if not grant or not isinstance(spec, RunSpec) or spec.session or spec.background:
            raise Refusal("invalid_request", _ONLY_RUNS)
        if grant.attempt < self._attempts.get(grant.key, 0):
            raise Refusal("superseded", "A later request with this Idempotency-Key took over.")
        if not self._claim(grant.turn):
            raise Refusal("no_turn", "It has given that turn to another run.")
        try:
            run = self._runs.start_or_get(request.id, request.fingerprint, spec)
        except Exception as error:
            self.is_retired |= not isinstance(error, Refusal) or error.code == "retired"
            self._end()
            raise
        del spec
        self._runs_left -= 1
        self._started.setdefault(grant.key, []).append(grant.index)
        sent = asyncio.get_running_loop().create_future()
        spawn("end a turn", self._end_after(run, sent))
        try:
            await run.send_to(channel, request.live)
        finally:
            sent.set_result(None)

    async def _end_after(self, run: Run, sent: asyncio.Future[None]) -> None:
        await run.outcome
        # gVisor may keep some of the memory that such a run took, and the next would then have less.
        self.is_retired |= run.cause == "memory" or run.met_process_limit
        deadline = time.monotonic() + _CLEAR_SECONDS
        # A worker reports its exit a moment ahead, or falsely.
        process_tree.send([run.pid] if run.pid else [], signal.SIGKILL)
        while self._has_leftovers():
            if time.monotonic() > deadline:
                self.is_retired = True
                break
            await asyncio.sleep(0.002)
        await asyncio.wait([sent], timeout=_SEND_SECONDS)  # Whoever comes next may delete the sandbox.
        self._end()

    def _has_leftovers(self) -> bool:
        """gVisor never frees a file that was sent over a socket together with that socket."""
        has_processes = any(pid != 1 and not self._children.is_ours(pid) for pid in process_tree.pids())
        return has_processes or self._shared_bytes() > (self._own_shared_bytes or 0) + _LEFT_BYTES

    @staticmethod
    def _whole(run: Run) -> Run:
        if run.outcome.done() and run.output.truncated and not any(each.kept for each in run.output.streams()):
            raise Refusal("run_forgotten", "It has run, but its output is no longer kept.")
        return run
