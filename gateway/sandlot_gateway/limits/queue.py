"""Requests that wait for a tenant's limits where others are refused."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from sandlot.errors import RateLimitError
from sandlot_core import audit
from sandlot_core.buffers import Budget, Holding
from sandlot_gateway.limits.usage import Usage

# Beyond `calls`. verl sends 64 at a time from each of its workers.
MAX_WAITING = 2000
# How far the queue may draw on `requestsPerSecond` in advance, beyond one request for each of its places.
_ADVANCE_SECONDS = 60


class RequestQueue:
    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        # If waiting bodies filled `buffers`, the runs ahead of them would have no room for their output.
        self._bodies = Budget(usage.budget.limit)
        self._size = 0
        self._front = asyncio.Lock()

    @contextmanager
    def place(self) -> Iterator[Holding]:
        """For the whole of a request. Its body counts against what this gives."""
        usage, limits = self._usage, self._usage.limits
        most_owed = MAX_WAITING + _ADVANCE_SECONDS * limits.requests_per_second
        if self._size >= limits.calls + MAX_WAITING or usage.requests_owed() >= most_owed:
            audit.note(limit="queue")
            raise RateLimitError("This tenant's queue is full. Send fewer requests at a time.")
        usage.count_extra(1)
        self._size += 1
        try:
            with self._bodies.holding() as holding:
                yield holding
        finally:
            self._size -= 1

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Wait, in order, until a request that has a place is within the limits. Inside, it counts as any call does."""
        usage = self._usage
        if owed := usage.requests_owed():
            await asyncio.sleep(owed / usage.limits.requests_per_second)
        async with self._front:
            while usage.in_use("calls") >= usage.limits.calls:
                usage.freed.clear()
                await usage.freed.wait()
        with usage.call(frees=False), usage.budget.holding():
            yield
