"""Make a sandboxed function's calls: one with its retries, or many over several sandboxes."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sandlot.async_sandbox import AsyncSandbox
from sandlot.errors import CapacityError, FunctionError
from sandlot.functions.parcel import Parcel
from sandlot.functions.placement import Copies, Maker, Placement
from sandlot.functions.replies import Reply

_Work = Callable[[AsyncSandbox, int | None], Awaitable[None]]
"""Calls the function on the next items, up to a number of them."""


class _ItemFailed(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


@dataclass(frozen=True)
class Plan:
    placement: Placement
    timeout: float | None
    max_retries: int

    async def call(self, parcel: Parcel) -> Reply:
        async with self.placement.main() as box:
            return await self._call_with_retries(parcel, box)

    async def map(
        self, parcels: Iterator[Parcel], count: int, concurrency: int, on_done: Callable[[], object]
    ) -> Reply:
        """The first exception stops the rest."""
        values: list[Any] = [None] * count
        pending = enumerate(parcels)

        async def work(box: AsyncSandbox, most: int | None) -> None:
            for place, parcel in itertools.islice(pending, most):
                if (reply := await self._call_with_retries(parcel, box)).error:
                    reply.error.add_note(f"It was raised for item {place}.")
                    raise _ItemFailed(reply)
                values[place] = reply.value
                on_done()

        try:
            if count > 1 and not self.placement.given:
                await self._each_in_a_fresh_one(work, count, min(concurrency, count))
            elif count:
                await self._in_one_and_its_copies(work, min(concurrency, count) - 1)
        except _ItemFailed as failure:
            return failure.reply
        return Reply(values)

    async def _each_in_a_fresh_one(self, work: _Work, unclaimed: int, workers: int) -> None:
        async def work_through(fresh: Maker) -> None:
            nonlocal unclaimed, workers
            while unclaimed:
                unclaimed -= 1
                try:
                    async with fresh() as box:
                        await work(box, 1)
                except CapacityError:
                    if workers == 1:
                        raise
                    unclaimed += 1  # The other workers take its share.
                    break
            workers -= 1

        async with self.placement.fresh_ones() as fresh:
            await _run_all([work_through(fresh) for _ in range(workers)])

    async def _in_one_and_its_copies(self, work: _Work, extra: int) -> None:
        async def work_in_copy(copies: Copies) -> None:
            with suppress(CapacityError):  # The sandboxes that did start take its share.
                async with copies.another() as box:
                    await work(box, None)

        async with self.placement.main() as box, Copies.of(box, needed=extra > 0) as copies:
            await _run_all([work(box, None), *(work_in_copy(copies) for _ in range(extra))])

    async def _call_with_retries(self, parcel: Parcel, box: AsyncSandbox) -> Reply:
        for _ in range(self.max_retries):
            with suppress(FunctionError):
                if not (reply := await parcel.call(box, self.placement.venv, self.timeout)).error:
                    return reply
        return await parcel.call(box, self.placement.venv, self.timeout)


async def _run_all(coroutines: Sequence[Any]) -> None:
    """Like a TaskGroup, but the first exception is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
    else:
        return
    raise first
