"""Divide the store among the tenants, and count what each has in it."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sandlot.models.fields import amount
from sandlot_core.config import TenantConfig
from sandlot_core.resources.causes import Cause
from sandlot_core.snapshots.stores.base import SnapshotStore
from sandlot_operator.statuses import ReconcileError

# The rest is kept for planned stops, which lose the files that they cannot save.
_SHARED_PART = 0.9
# A file takes whole blocks, and ext4 has one inode for this many bytes.
_SMALLEST_OBJECT = 16 * 1024


class Share(NamedTuple):
    usual: float
    for_planned_stops: float


def divide(capacity: float, limits: Mapping[str, int | None]) -> dict[str, Share]:
    """Tenants without a limit get equal parts of what the others leave. If that is nothing, all are scaled down."""
    if capacity == math.inf or len(limits) == 1:
        return {namespace: Share(limit or math.inf, math.inf) for namespace, limit in limits.items()}
    shared, asked = capacity * _SHARED_PART, sum(filter(None, limits.values()))
    others = sum(not limit for limit in limits.values())
    default = (shared - asked) / others if others and asked < shared else shared / len(limits)
    wanted = {namespace: limit or default for namespace, limit in limits.items()}
    scale = min(shared / (sum(wanted.values()) or 1), 1)
    usual = {namespace: size * scale for namespace, size in wanted.items()}
    reserve = (capacity - sum(usual.values())) / len(limits)
    return {namespace: Share(size, size + reserve) for namespace, size in usual.items()}


class Shares:
    """It counts what the store lists, whether or not a status names it, and the saves that are in progress."""

    def __init__(self, store: SnapshotStore, tenants: Sequence[TenantConfig]) -> None:
        self._store = store
        self._limits = {
            tenant.namespace: int(amount(limit)) if (limit := tenant.limits.snapshot_storage) else None
            for tenant in tenants
        }
        self._sizes: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._being_written: set[str] = set()
        self._counted: set[str] = set()
        self._counting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.of_tenants: dict[str, Share] = {}
        """As they were last measured."""

    def used(self, namespace: str) -> int:
        return sum(self._sizes[namespace].values())

    async def count(self, namespace: str) -> list[str]:
        """Gives the names of the tenant's objects."""
        async with self._counting[namespace]:
            sizes = self._sizes[namespace]
            # A save that ends during the listing may be missing from it.
            settled = sizes.keys() - self._being_written
            listed = await self._store.sizes(namespace)
            for name in settled - listed.keys():
                sizes.pop(name, None)
            sizes.update({name: max(size, _SMALLEST_OBJECT) for name, size in listed.items()})
        self._counted.add(namespace)
        return list(listed)

    async def delete(self, namespace: str, name: str) -> None:
        # A listing that began earlier would count it again.
        async with self._counting[namespace]:
            await self._store.delete(namespace, name)
            self._sizes[namespace].pop(name, None)

    async def measure(self) -> None:
        """A disk's capacity is what is free and what the tenants hold, since it may hold other things too."""
        capacity = await self._store.free_bytes() if len(self._limits) > 1 else math.inf
        if capacity != math.inf:
            for namespace in self._limits.keys() - self._counted:
                await self.count(namespace)
            capacity += sum(map(self.used, self._limits))
        self.of_tenants = divide(capacity, self._limits)

    @contextmanager
    def writing(self, namespace: str, name: str, *, is_planned_stop: bool) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with the object's size before it grows to that. Both raise if there is no room."""
        sizes, share = self._sizes[namespace], self.of_tenants[namespace]

        def grow_to(size: int) -> None:
            sizes[name] = max(size, _SMALLEST_OBJECT)
            if (used := self.used(namespace)) > (share.for_planned_stops if is_planned_stop else share.usual):
                # At once, so that the tenant's other saves may still fit.
                raise _no_room(namespace, share, used - sizes.pop(name))

        self._being_written.add(name)
        try:
            grow_to(0)
            yield grow_to
        except BaseException:
            sizes.pop(name, None)
            raise
        finally:
            self._being_written.remove(name)


def _no_room(namespace: str, share: Share, used: int) -> ReconcileError:
    return ReconcileError(
        Cause.SNAPSHOT_FAILED,
        f'its files do not fit in the share of the snapshot store: tenant "{namespace}" has {_size(share.usual)}, '
        f"and {_size(used)} is in use. Delete named snapshots, paused sandboxes or some of its files, "
        "or ask an admin to raise the limit snapshotStorage.",
    )


def _size(count: float) -> str:
    return f"{count / 2**20:.1f}Mi" if count < 2**30 else f"{count / 2**30:.1f}Gi"
