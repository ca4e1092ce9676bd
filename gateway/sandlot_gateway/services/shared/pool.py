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

from sandlot.errors import SandboxGoneError, SandboxNotFoundError, SandlotError
from sandlot_core.guests.link import Link, NoTurn
from sandlot_gateway.services.shared.slots import Slots
from sandlot_protocol.messages.turns import EndTurn, TakeTurn
from sandlot_protocol.tasks import spawn

_GROWTH_SECONDS = 0.25
_RETRY_SECONDS = 5.0
_MOST_DEATHS = 3
# Another replica may still be reading the last run's output.
_RETIREMENT_SECONDS = 0.5


@dataclass
class Turn:
    link: Link
    number: int
    is_used: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False)
class _Waiter:
    queued: asyncio.Event
    deadline: float
    """For the pool's first sandbox to start."""
    since: float = field(default_factory=time.monotonic)
    turn: asyncio.Future[Turn] = field(default_factory=asyncio.Future)


class Pool:
    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self._waiters: deque[_Waiter] = deque()
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._turns_held = 0
        self._growth: asyncio.Task[None] | None = None
        self._grow_after = 0.0

    @asynccontextmanager
    async def turn(self, wait: float, queued: asyncio.Event) -> AsyncIterator[Turn]:
        """`wait` is for a first sandbox to start. Once one runs, `queued` is set, and the queue has no time limit."""
        waiter = _Waiter(queued, time.monotonic() + wait)
        self._waiters.append(waiter)
        self._use_running(len(self._waiters) + self._turns_held)
        if not self._serving:
            self._serve(0)
        if not self._growth or self._growth.done():
            self._growth = spawn("grow a pool of shared sandboxes", self._grow())
        try:
            yield await asyncio.shield(waiter.turn)
        finally:
            if not waiter.turn.done():
                self._waiters.remove(waiter)
            elif not waiter.turn.exception():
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
            if not self._waiters:
                continue
            now, running = time.monotonic(), self.slots.running()
            if now - self._waiters[0].since > _GROWTH_SECONDS:
                self._use_running(len(running))  # The first may be busy with another replica's runs.
            if running:
                for waiter in self._waiters:
                    waiter.queued.set()
            elif now - self._waiters[0].since > _RETRY_SECONDS:
                await self.slots.make_room()
            # It doubles at most, since each start takes CPU from the runs.
            most = min(len(self._waiters) + self._turns_held, 2 * len(running))
            if now > self._grow_after and not self.slots.lacks_room():
                taken = {*running, *self._serving}
                free = (slot for slot in itertools.count() if slot not in taken)
                for slot in itertools.islice(free, max(most - len(taken), 0)):
                    self._serve(slot)
            if not running and 0 not in self._serving:
                self._serve(0)

    async def _serve_while_needed(self, slot: int) -> None:
        deaths = 0
        try:
            while self._waiters:
                try:
                    link = await self.slots.link(slot, self._waiters[0].deadline - time.monotonic())
                    while self._waiters:
                        await self._give_turn(link)
                        deaths = 0
                except (SandboxGoneError, SandboxNotFoundError, NoTurn):
                    await self.slots.clear(slot)
                    if (deaths := deaths + 1) == _MOST_DEATHS:
                        raise
        except SandlotError as error:
            self._grow_after = time.monotonic() + _RETRY_SECONDS
            # A slot after the first may lack room for its reserved CPU, and that is no reason to fail.
            if not set(self.slots.running()) - {slot} and (slot == 0 or slot in self.slots.running()):
                while self._waiters:
                    self._waiters.popleft().turn.set_exception(error)
        finally:
            del self._serving[slot]

    async def _give_turn(self, link: Link) -> None:
        try:
            async with link.guard(), link.guest.repeatable(TakeTurn()) as (_, reply):
                number = reply.number
        except (SandboxGoneError, NoTurn):
            await asyncio.sleep(_RETIREMENT_SECONDS)
            await self.slots.discard(link)
            raise
        if number is None:
            return
        turn = Turn(link, number)
        if self._waiters:
            self._waiters.popleft().turn.set_result(turn)
            self._turns_held += 1
            await turn.ended.wait()
            self._turns_held -= 1
        if not turn.is_used:
            with suppress(SandlotError):  # It ends by itself soon.
                async with link.guard(), link.guest.repeatable(EndTurn(number=number)):
                    pass
