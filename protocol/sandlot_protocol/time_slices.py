"""Long work on the event loop, as a generator whose steps are short.

A thread would count against the process limit, which code can use up, and could not be stopped when its caller leaves.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import TypeVar

from sandlot_protocol.framing import Channel

T = TypeVar("T")
Steps = Generator[None, None, T]

_SLICE_SECONDS = 0.002


async def run_in_slices(steps: Steps[T], caller: Channel | None = None) -> T:
    """Let other tasks run between the steps. It stops with a `WireError` if the caller hangs up."""
    with closing(steps):
        while True:
            if caller:
                caller.require_open()
            try:
                _run_slice(steps)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            await asyncio.sleep(0)


async def run_to_completion(steps: Steps[None]) -> None:
    """For work that must not be left half done. A cancellation is dropped, so the request must end with it."""
    with suppress(StopIteration):
        while True:
            _run_slice(steps)
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)


def run_blocking(steps: Steps[None]) -> None:
    """With no pause, for a thread or for a caller that must not wait."""
    for _ in steps:
        pass


def _run_slice(steps: Steps[T]) -> None:
    deadline = time.monotonic() + _SLICE_SECONDS
    next(steps)
    while time.monotonic() < deadline:
        next(steps)
