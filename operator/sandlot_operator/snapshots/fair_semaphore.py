"""Bound how many of one kind of work run at once, so that no tenant can take all the places."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Turns:
    def __init__(self, places: int, tenants: int) -> None:
        """A tenant gets a quarter to an eighth of the places. So it takes eight busy ones to make another wait."""
        share = places // min(max(tenants, 4), 8)
        self._all = asyncio.Semaphore(places)
        self._own: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(share))

    @asynccontextmanager
    async def take(self, namespace: str) -> AsyncIterator[None]:
        async with self._own[namespace], self._all:
            yield
