"""Elect one operator to act, with a Lease. Each goes by its own clock, so the nodes' clocks need not agree."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime

from sandlot.errors import SandlotError
from sandlot_core.resources.objects import Key, Kind, Object
from sandlot_core.store.base import Conflict, Store

LEASE = Kind("Lease", "leases", "coordination.k8s.io/v1", cached=False)
_NAME = "sandlot-operator"
# The holder stops acting well before another may take over, which leaves time for a write that is on its way.
_ACT_SECONDS, _TAKE_OVER_SECONDS = 10, 15
_RENEW_SECONDS, _POLL_SECONDS = 2, 1
_log = logging.getLogger(__name__)


class Lease:
    def __init__(self, store: Store, namespace: str, pod: str) -> None:
        """A pod runs one operator at a time, so one that restarts takes its own Lease back at once."""
        self._store = store
        self._key = Key(LEASE, namespace, _NAME)
        self._pod = pod
        self._held_until = -math.inf
        self._seen: Object | None = None
        self._seen_since = time.monotonic()

    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    async def acquire(self) -> None:
        while not await self._try():
            await asyncio.sleep(_POLL_SECONDS)
        _log.info("This operator is the leader.")

    async def keep(self) -> None:
        """Returns once it is lost."""
        with suppress(TimeoutError):
            while self.is_held():
                async with asyncio.timeout(self._held_until - time.monotonic()):
                    await asyncio.sleep(_RENEW_SECONDS)
                    await self._try()
        _log.warning("This operator could not renew its Lease, and stands by.")

    async def release(self) -> None:
        """So that another takes over now."""
        self._held_until = -math.inf
        with suppress(SandlotError, TimeoutError):
            async with asyncio.timeout(_RENEW_SECONDS):
                lease = await self._store.fetch(self._key)
                if lease and _holder(lease) == self._pod:
                    await self._store.update(LEASE, {**lease, "spec": {**lease["spec"], "holderIdentity": ""}})

    async def _try(self) -> bool:
        began = time.monotonic()
        try:
            lease = await self._store.fetch(self._key)
            if not self._may_take(lease):
                self._held_until = -math.inf
                return False
            if lease:
                await self._store.update(LEASE, {**lease, "spec": self._spec(lease)})
            else:
                await self._store.create(LEASE, LEASE.new(*self._key[1:], spec=self._spec({})))
        except Conflict:
            return False
        except SandlotError as error:
            _log.warning("Cannot read or write the Lease: %s", error)
            return False
        self._held_until = began + _ACT_SECONDS
        return self.is_held()

    def _may_take(self, lease: Object | None) -> bool:
        if (spec := lease and lease.get("spec")) != self._seen:
            self._seen, self._seen_since = spec, time.monotonic()
        # If it has been deleted, its holder may still be acting, and will make it again.
        is_free = _holder(lease) in ("", self._pod) if lease else self.is_held()
        return is_free or time.monotonic() > self._seen_since + _TAKE_OVER_SECONDS

    def _spec(self, lease: Object) -> Object:
        spec, now = lease.get("spec") or {}, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if _holder(lease) != self._pod:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return {**spec, "holderIdentity": self._pod, "leaseDurationSeconds": _TAKE_OVER_SECONDS, "renewTime": now}


def _holder(lease: Object) -> str:
    return str((lease.get("spec") or {}).get("holderIdentity") or "")
