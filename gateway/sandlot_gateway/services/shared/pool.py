"""Queue the runs of one tenant and one set of settings for their shared sandboxes, and add sandboxes while runs wait.

Each sandbox has a numbered slot, which is in its name, so every replica finds the same ones. Only the queue is here:
a guest gives the turns, and the operator deletes a sandbox that is idle.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from sandlot.errors import SandboxNotFoundError, SandboxStartError, SandboxUnavailableError, SandlotError
from sandlot_core.guests.link import Link
from sandlot_gateway.services.shared.slots import Slots, take_turn
from sandlot_protocol.messages.turns import EndTurn
from sandlot_protocol.tasks import spawn

_GROWTH_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_MOST_DEATHS = 3
_STARTING = "A shared sandbox is still starting."


@dataclass
class Turn:
    link: Link
    number: int
    is_used: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False)
class _Waiter:
    queued: asyncio.Event
    wait: float
    since: float = field(default_factory=time.monotonic)
    turn: asyncio.Future[Turn] = field(default_factory=asyncio.Future)


class Pool:
    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self._waiters: deque[_Waiter] = deque()
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._turns_held = 0
        self._growth: asyncio.Task[None] | None = None
        self._grow_after = self._last_progress = 0.0
        self._last_error: SandlotError | None = None

    @asynccontextmanager
    async def turn(self, wait: float, queued: asyncio.Event) -> AsyncIterator[Turn]:
        """`wait` is for a sandbox to start. While one runs, `queued` is set, and the queue has no time limit."""
        waiter = _Waiter(queued, wait)
        self._waiters.append(waiter)
        self._use_running(len(self._waiters) + self._turns_held)
        if not self.slots.running() and 0 not in self._serving:
            self._serve(0)
        if not self._growth or self._growth.done():
            self._growth = spawn("grow a pool of shared sandboxes", self._grow())
        try:
            yield await asyncio.shield(waiter.turn)
        finally:
            if not waiter.turn.done():
                self._waiters.remove(waiter)
            elif not waiter.turn.exception():
                self._turns_held -= 1  # At once, or this caller's next run would count as a second caller.
                waiter.turn.result().ended.set()

    def _use_running(self, count: int) -> None:
        """Serve that many of those that run, the first slots first, so that the last can go idle."""
        for slot in self.slots.running()[:count]:
            if slot not in self._serving:
                self._serve(slot)

    def _serve(self, slot: int) -> None:
        self._serving[slot] = spawn("serve a shared sandbox", self._serve_while_needed(slot))

    async def _grow(self) -> None:
        while self._waiters or self._turns_held:
            await asyncio.sleep(_GROWTH_SECONDS)
            now, running = time.monotonic(), self.slots.running()
            if running or self.slots.is_fetching_image():
                self._last_progress = now
            if self._waiters and running:
                self._add_slots(now, running)
            elif self._waiters:
                self._wait_for_first(now)

    def _add_slots(self, now: float, running: list[int]) -> None:
        for waiter in self._waiters:
            waiter.queued.set()
        # One may be busy with another replica's runs, or have just taken the place of slot 0.
        if now - self._waiters[0].since > _GROWTH_SECONDS or self._serving.keys().isdisjoint(running):
            self._use_running(len(running))
        # It doubles at most, since each start takes CPU from the runs.
        most = min(len(self._waiters) + self._turns_held, 2 * len(running))
        if most > len(running) and now > self._grow_after and not self.slots.lacks_room():
            taken = {*running, *self._serving} - {0}
            free = (slot for slot in itertools.count(1) if slot not in taken)
            for slot in itertools.islice(free, max(most - len(taken), 0)):
                self._serve(slot)

    def _wait_for_first(self, now: float) -> None:
        if late := [each for each in self._waiters if now > max(each.since, self._last_progress) + each.wait]:
            self._fail(late, self.slots.why_not_running() or self._last_error or SandboxUnavailableError(_STARTING))
        if self._waiters and now - self._waiters[0].since > _RETRY_SECONDS:
            self.slots.make_room()
        if 0 not in self._serving and now > self._grow_after:
            self._serve(0)

    def _fail(self, waiters: list[_Waiter], error: SandlotError) -> None:
        for waiter in waiters:
            self._waiters.remove(waiter)
            waiter.turn.set_exception(error)

    def _is_needed(self, slot: int) -> bool:
        return bool(self._waiters) and (slot > 0 or not any(self.slots.running()))

    async def _serve_while_needed(self, slot: int) -> None:
        deaths = 0
        try:
            while self._is_needed(slot):
                with suppress(SandboxNotFoundError):  # Another replica gave up on it.
                    link = await self.slots.link(slot, max(each.wait for each in self._waiters))
                    try:
                        while self._is_needed(slot):
                            await self._give_turn(link)
                            deaths = 0
                    except SandboxUnavailableError as error:
                        await self.slots.discard(link)
                        if (deaths := deaths + 1) == _MOST_DEATHS:
                            raise SandboxStartError(f"Shared sandboxes keep failing. {error}") from None
        except SandlotError as error:
            self._grow_after, self._last_error = time.monotonic() + _RETRY_SECONDS, error
            # For want of room, or in an outage, each waits for as long as it was asked to.
            if slot == 0 and error.status not in (429, 503) and not self.slots.running():
                self._fail(list(self._waiters), error)
        finally:
            del self._serving[slot]

    async def _give_turn(self, link: Link) -> None:
        if (number := await take_turn(link)) is None:
            return
        turn = Turn(link, number)
        if self._waiters:
            self._waiters.popleft().turn.set_result(turn)
            self._turns_held += 1
            await turn.ended.wait()
        if not turn.is_used:
            with suppress(SandlotError):  # It ends by itself soon.
                async with link.guard(), link.guest.repeatable(EndTurn(number=number)):
                    pass
