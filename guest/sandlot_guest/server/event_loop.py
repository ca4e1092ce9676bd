"""An event loop that makes fewer system calls, each of which is slow in gVisor."""

from __future__ import annotations

import asyncio
import selectors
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
    return asyncio.SelectorEventLoop(_ThrottledSelector())
