"""Check an answer, wait for a condition, and sum up timings."""

import asyncio
import math
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence


class GrowthError(RuntimeError):
    """An answer was wrong, or the cluster did not do what the measurement needs."""


def expect(what: str, seen: object, wanted: object) -> None:
    if seen != wanted:
        raise GrowthError(f"{what} is {seen!r:.500}, not {wanted!r:.500}.")


async def until(what: str, holds: Callable[[], Awaitable[bool]], seconds: float = 120, pause: float = 0.1) -> None:
    deadline = time.monotonic() + seconds
    while not await holds():
        if time.monotonic() > deadline:
            raise GrowthError(f"Waited {seconds:g} seconds for {what}.")
        await asyncio.sleep(pause)


def summary(seconds: Sequence[float]) -> dict[str, float]:
    return {
        "median_ms": 1000 * statistics.median(seconds),
        "p95_ms": 1000 * sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1],
        "samples": len(seconds),
    }
