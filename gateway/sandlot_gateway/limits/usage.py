"""What one tenant is using of this gateway, against its limits."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import pydantic_core

from sandlot.errors import RateLimitError
from sandlot.models.executions import MAX_OUTCOME_BYTES
from sandlot.models.fields import amount
from sandlot_core import audit
from sandlot_core.buffers import Budget
from sandlot_core.config import TenantConfig
from sandlot_core.resources.objects import EXECUTION, SANDBOX, SNAPSHOT, Kind, Object, namespace_of, phase_of
from sandlot_core.store.cache import Cache

# The kinds that a tenant stores: the limit on each, and what it counts.
_STORED = {
    SANDBOX: ("sandboxes", "sandboxes, paused and ended ones included"),
    SNAPSHOT: ("snapshots", "named snapshots"),
    EXECUTION: ("executions", "executions, ended ones included"),
}


class Usage:
    def __init__(self, tenant: TenantConfig, cache: Cache) -> None:
        self.limits = tenant.limits
        self.body_bytes = int(amount(tenant.limits.body_size))
        self.budget = Budget(int(amount(tenant.limits.buffers)))
        self.freed = asyncio.Event()
        self._namespace = tenant.namespace
        self._cache = cache
        self._open: Counter[str] = Counter()
        self._tokens, self._filled_at = float(tenant.limits.burst), time.monotonic()
        self._stored_bytes = sum(_size(kind, each) for kind in _STORED for each in cache.all(kind, tenant.namespace))
        cache.listen(self._changed)

    def in_use(self, limit: str) -> int:
        return self._open[limit]

    def count_request(self) -> None:
        rate = self.limits.requests_per_second
        self._refill()
        if self._tokens < 1:
            audit.note(limit="requestsPerSecond")
            refusal = RateLimitError(f"This tenant is past its `requestsPerSecond` of {rate}.")
            refusal.retry_after = math.ceil((1 - self._tokens) / rate)
            raise refusal
        self._tokens -= 1

    def count_extra(self, requests: int) -> None:
        """For a request that turns out to cost as much as several. Later ones wait for it."""
        self._tokens -= requests

    def requests_owed(self) -> float:
        """By how many the tenant is ahead of its `requestsPerSecond`."""
        self._refill()
        return max(0, -self._tokens)

    @contextmanager
    def call(self, *, frees: bool) -> Iterator[None]:
        """One that `frees` something gets in past the limit, or a tenant could not cancel what is in its way."""
        with self._one_of("calls", self.limits.calls, -self.limits.calls * frees, "calls in progress"):
            yield

    @contextmanager
    def connection(self) -> Iterator[None]:
        with self._one_of("connections", self.limits.connections, 0, "WebSockets open"):
            yield

    @contextmanager
    def decryption(self) -> Iterator[None]:
        with self._one_of("decryptions", self.limits.decryptions, 0, "snapshots being decrypted"):
            yield

    @contextmanager
    def creating(self, kind: Kind) -> Iterator[None]:
        if self._stored_bytes >= amount(self.limits.stored):
            audit.note(limit="stored")
            raise RateLimitError(
                f"This tenant's resources take the {self.limits.stored} of its limit `stored`. Delete some."
            )
        stored = self._cache.count(kind, self._namespace)
        limit, what = _STORED[kind]
        with self._one_of(limit, getattr(self.limits, limit), stored, what):
            yield

    def _refill(self) -> None:
        rate, now = self.limits.requests_per_second, time.monotonic()
        self._tokens, self._filled_at = min(self.limits.burst, self._tokens + rate * (now - self._filled_at)), now

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind in _STORED and namespace_of(new or old or {}) == self._namespace:
            self._stored_bytes += _size(kind, new) - _size(kind, old)

    @contextmanager
    def _one_of(self, limit: str, most: int, others: int, what: str) -> Iterator[None]:
        if self._open[limit] + others >= most:
            audit.note(limit=limit)
            raise RateLimitError(f"This tenant has {most:,} {what}, the most that its limit `{limit}` allows.")
        self._open[limit] += 1
        try:
            yield
        finally:
            self._open[limit] -= 1
            self.freed.set()


def _size(kind: Kind, resource: Object | None) -> int:
    """Every gateway and the operator keep each resource in memory."""
    if not resource:
        return 0
    is_unfinished = kind is EXECUTION and phase_of(resource) in ("Pending", "Running")
    return len(pydantic_core.to_json(resource)) + MAX_OUTCOME_BYTES * is_unfinished
