"""Run a reconciler for each key that may have changed: one at a time for a key, many keys at once."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable

from sandlot.errors import SandlotError
from sandlot_core.resources.objects import Key
from sandlot_core.store.base import Conflict, Missing
from sandlot_protocol.tasks import spawn

Reconcile = Callable[[Key], Awaitable[float | None]]
"""Returns the seconds after which it wants to look again, if any."""

_FIRST_RETRY, _LAST_RETRY = 0.05, 10.0
_log = logging.getLogger(__name__)


class WorkQueue:
    def __init__(self, reconcile: Reconcile) -> None:
        self._reconcile = reconcile
        self._dirty: set[Key] = set()
        self._workers: dict[Key, asyncio.Task[None]] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._retries: dict[Key, float] = {}
        self._open = False

    def add(self, key: Key) -> None:
        self._dirty.add(key)
        if self._open and key not in self._workers:
            # On the local fleet a request's write wakes it, and its work is no part of that request.
            self._workers[key] = contextvars.Context().run(spawn, f"reconcile {key}", self._work(key))

    def unfinished(self) -> set[Key]:
        return {*self._dirty, *self._workers, *self._retries}

    def start(self) -> None:
        """Keys wait until the cache is whole, since a reconciler takes what it cannot see to be gone."""
        self._open = True
        for key in list(self._dirty):
            self.add(key)

    async def stop(self) -> None:
        self._open = False
        workers = list(self._workers.values())
        for pending in (*workers, *self._timers.values()):
            pending.cancel()  # type: ignore[attr-defined]
        await asyncio.gather(*workers, return_exceptions=True)

    async def _work(self, key: Key) -> None:
        try:
            while key in self._dirty:
                self._dirty.discard(key)
                if timer := self._timers.pop(key, None):
                    timer.cancel()
                if (delay := await self._attempt(key)) is not None:
                    self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)
        finally:
            del self._workers[key]

    async def _attempt(self, key: Key) -> float | None:
        try:
            delay = await self._reconcile(key)
        except (Conflict, Missing) as error:
            _log.debug("%s changed under us: %s", key, error)
        except SandlotError as error:
            _log.warning("Cannot reconcile %s: %s", key, error)
        except Exception:
            _log.exception("Cannot reconcile %s", key)
        else:
            self._retries.pop(key, None)
            return delay
        self._retries[key] = min(2 * self._retries.get(key, _FIRST_RETRY / 2), _LAST_RETRY)
        return self._retries[key]
