"""Bound how many of one kind of work run at once, so that no tenant can take all the slots."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class FairSemaphore:
    def __init__(self, slots: int, tenants: int) -> None:
        """A tenant gets a quarter to an eighth of the slots. So it takes eight busy ones to make another wait."""
        share = slots // min(max(tenants, 4), 8)
        self._all = asyncio.Semaphore(slots)
        self._own: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(share))

    @asynccontextmanager
    async def acquire(self, namespace: str) -> AsyncIterator[None]:
        async with self._own[namespace], self._all:
            yield
