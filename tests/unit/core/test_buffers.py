"""A tenant's budget of memory."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandlot import RateLimitError
from sandlot_core import buffers

PIECE = 64 * 1024


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 30), min_size=1, max_size=12))
def test_all_requests_finish_and_only_one_is_ever_over(sizes):
    budget, peaks = buffers.Budget(8 * PIECE), [0]

    async def request(pieces):
        with budget.holding():
            for _ in range(pieces):
                await buffers.hold(PIECE)
                peaks.append(budget.used)
                await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(request, sizes))

    asyncio.run(main())
    assert max(peaks) <= budget.limit + max(sizes) * PIECE
    assert budget.used == 0


def test_a_request_that_gets_no_room_is_refused_and_a_small_one_is_not(monkeypatch):
    monkeypatch.setattr(buffers, "WAIT_SECONDS", 0.01)
    budget = buffers.Budget(PIECE)

    async def main():
        with budget.holding():
            await buffers.hold(10 * PIECE)
            with budget.holding():
                await buffers.hold(PIECE)
                with pytest.raises(RateLimitError, match="buffers"):
                    await buffers.hold(1)

    asyncio.run(main())
