"""Make a sandboxed function's calls: one with its retries, or many over several sandboxes."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sandlot.async_sandbox import AsyncSandbox
from sandlot.errors import CapacityError, FunctionError
from sandlot.functions.parcel import Parcel
from sandlot.functions.placement import Copies, Placement
from sandlot.functions.replies import Reply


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
        pending, extra = enumerate(parcels), min(concurrency, count) - 1

        async def work(box: AsyncSandbox) -> None:
            for place, parcel in pending:
                if (reply := await self._call_with_retries(parcel, box)).error:
                    reply.error.add_note(f"It was raised for item {place}.")
                    raise _ItemFailed(reply)
                values[place] = reply.value
                on_done()

        async def work_in_copy(copies: Copies) -> None:
            with suppress(CapacityError):  # The sandboxes that did start take its share.
                async with copies.another() as box:
                    await work(box)

        if not count:
            return Reply([])
        async with self.placement.main() as box, Copies.of(box, needed=extra > 0) as copies:
            try:
                await _run_all([work(box), *(work_in_copy(copies) for _ in range(extra))])
            except _ItemFailed as failure:
                return failure.reply
        return Reply(values)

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
