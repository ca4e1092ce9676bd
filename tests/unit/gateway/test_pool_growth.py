"""How many shared sandboxes a pool starts for its callers."""

import asyncio
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from sandlot_gateway.services.shared import pool


class InstantSlots:
    def __init__(self):
        self.started = set()

    def running(self):
        return sorted(self.started - {0} or self.started)

    def lacks_room(self):
        return False

    def is_fetching_image(self):
        return False

    async def link(self, slot, wait):
        self.started.add(slot)
        return SimpleNamespace(guard=nullcontext, guest=SimpleNamespace(repeatable=nullcontext))


async def pause(steps):
    for _ in range(steps):
        await asyncio.sleep(0)


@pytest.mark.parametrize(("callers", "slots"), [(1, {0}), (2, {0, 1, 2}), (3, {0, 1, 2, 3})])
def test_it_grows_to_the_number_of_callers_whenever_it_looks(monkeypatch, callers, slots):
    async def take_turn(link):
        await pause(3)
        return 1

    monkeypatch.setattr(pool, "take_turn", take_turn)
    monkeypatch.setattr(pool, "_GROWTH_SECONDS", 0)
    shared = pool.Pool(InstantSlots())

    async def call_in_a_row():
        for steps in range(20):
            async with shared.turn(60, asyncio.Event()) as turn:
                turn.is_used = True
                await pause(steps)

    async def main():
        await asyncio.gather(*(call_in_a_row() for _ in range(callers)))

    asyncio.run(main())
    assert shared.slots.started == slots
