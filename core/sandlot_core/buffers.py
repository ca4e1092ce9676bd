"""Bound the memory that one tenant's requests hold together: bodies, output and messages on their way through.

Code that gathers bytes calls `read_up_to` or `hold`. Nothing is counted outside a request.
"""

import asyncio
from collections.abc import AsyncIterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property

from sandlot.errors import RateLimitError
from sandlot_core import audit

# So much of each request is not counted, so that small calls work while large ones fill the budget.
_FREE_BYTES = 64 * 1024
WAIT_SECONDS = 20.0
_current: ContextVar["Holding | None"] = ContextVar("holding", default=None)


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        # If every request waited for the others, each holding a part, none would finish. So one may go over.
        self.overdrawn_by: Holding | None = None
        self.freed = asyncio.Event()

    @cached_property
    def parts(self) -> "Budget":
        """As much again. If bodies that wait for a turn had it all, the runs ahead of them could not finish."""
        return Budget(self.limit)

    @contextmanager
    def holding(self) -> Iterator["Holding"]:
        holding = Holding(self)
        token = _current.set(holding)
        try:
            yield holding
        finally:
            _current.reset(token)
            holding.close()


class Holding:
    """One request's part of a budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._held = 0
        self._is_open = True

    @property
    def is_over(self) -> bool:
        return self._held > _FREE_BYTES and self.budget.used > self.budget.limit

    def add(self, count: int) -> None:
        """For bytes that are here already, or with a negative count, gone."""
        if not self._is_open:
            return
        budget, before = self.budget, self._held
        self._held = max(0, before + count)
        change = max(0, self._held - _FREE_BYTES) - max(0, before - _FREE_BYTES)
        budget.used += change
        if change < 0:
            if budget.overdrawn_by is self or budget.used <= budget.limit:
                budget.overdrawn_by = None
            budget.freed.set()

    async def take(self, count: int) -> None:
        """Wait for room, which slows whoever is sending."""
        if not self._may_take(count):
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    while not self._may_take(count):
                        self.budget.freed.clear()
                        await self.budget.freed.wait()
            except TimeoutError:
                raise self.refusal() from None
        self.add(count)

    def refusal(self) -> RateLimitError:
        audit.note(limit="buffers")
        held = f"{self.budget.limit / 2**20:g} MiB"
        return RateLimitError(
            f"This tenant's requests hold {held} of bodies and replies, the most that `buffers` allows."
        )

    def close(self) -> None:
        self.add(-self._held)
        self._is_open = False

    def _may_take(self, count: int) -> bool:
        budget = self.budget
        if not self._is_open or self._held + count <= _FREE_BYTES or budget.used + count <= budget.limit:
            return True
        budget.overdrawn_by = budget.overdrawn_by or self
        return budget.overdrawn_by is self


def current() -> Holding | None:
    return _current.get()


def apart() -> AbstractContextManager[object]:
    """For one run of a batch, or one that waits for a turn. What it holds is given back as the block ends."""
    return holding.budget.parts.holding() if (holding := _current.get()) else nullcontext()


async def hold(count: int) -> None:
    if holding := _current.get():
        await holding.take(count)


async def read_up_to(chunks: AsyncIterable[bytes], limit: int) -> tuple[bytes, bool]:
    """The first `limit` bytes, and whether there were more. The rest is left unread."""
    data = bytearray()
    async for chunk in chunks:
        kept = chunk[: limit - len(data)]
        await hold(len(kept))
        data += kept
        if len(kept) < len(chunk):
            return bytes(data), True
    return bytes(data), False
