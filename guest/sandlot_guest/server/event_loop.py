"""An event loop that makes fewer system calls, each of which is slow in gVisor."""

from __future__ import annotations

import asyncio
import selectors
import sys
import time

_POLL_SECONDS = 0.002


class _ThrottledSelector(selectors.DefaultSelector):
    """asyncio polls between every two steps of its tasks. While they have work, this polls only now and then."""

    _polled_at = 0.0

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0 and time.monotonic() < self._polled_at + _POLL_SECONDS:
            return []
        ready = super().select(timeout)
        self._polled_at = time.monotonic()
        return ready


def new_loop() -> asyncio.AbstractEventLoop:
    """It must be the process's only one."""
    loop = asyncio.SelectorEventLoop(_ThrottledSelector())
    if sys.version_info < (3, 12):
        loop.call_soon(_skip_fork_checks, loop)
    return loop


def _skip_fork_checks(loop: asyncio.AbstractEventLoop) -> None:
    """These call `getpid` each time, which would be half of the system calls for a cell."""
    asyncio.get_running_loop = asyncio.events.get_running_loop = asyncio.events._get_running_loop = lambda: loop
