"""Carry files between guests and the store, as bytes that are counted, hashed and encrypted but never unpacked."""

import asyncio
import hashlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from weakref import WeakValueDictionary

from sandlot.models.fields import amount
from sandlot.models.sandboxes import Origin, Snapshot
from sandlot_core.config import TenantConfig
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import Key, Kind, Object, namespace_of
from sandlot_core.resources.snapshots import OWNERS, object_named_by
from sandlot_core.snapshots.archives import Unreadable, encrypted, read_archive
from sandlot_core.snapshots.object_names import is_known_format, new_name
from sandlot_core.snapshots.stores.base import SnapshotStore, StoreFailed
from sandlot_core.store.base import Store
from sandlot_operator.snapshots.fair_semaphore import FairSemaphore
from sandlot_operator.snapshots.shares import Shares
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.client import Guest
from sandlot_protocol.constants import ROOT_SNAPSHOT_VERSION, SNAPSHOT_VERSION, USER_SNAPSHOT_VERSION
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.control import Restore, Save

SWEEP = Kind("Snapshots", "snapshots")
"""Only a key for the work queue."""
_TRANSFER_SECONDS = 3600
_SWEEP_SECONDS = 600
# A status that names a new snapshot may have been written, though its reply was lost. The cache shows it within this.
_PROTECTED_SECONDS = 600
# For tar's own headers, and for what a sandbox can write past its limit before it is stopped.
_SPARE_BYTES = 512 * 1024 * 1024
# For the operator's memory: with S3, a save holds up to 25 MiB and a restore 6. A guest sets the pace of its save,
# so saves have slots of their own.
_SAVES_AT_ONCE, _RESTORES_AT_ONCE, _TRIALS_AT_ONCE = 16, 32, 32
# A store spends memory and time on each piece, however small a guest makes it.
_PIECE_BYTES = 64 * 1024
_log = logging.getLogger(__name__)


def format_of(origin: Origin) -> int:
    """The version that the guest of such a sandbox saves."""
    if origin.root:
        return ROOT_SNAPSHOT_VERSION
    return USER_SNAPSHOT_VERSION if origin.user else SNAPSHOT_VERSION


class Snapshots:
    def __init__(
        self,
        store: SnapshotStore,
        resources: Store,
        ring: KeyRing,
        tenants: Sequence[TenantConfig],
        wake: Callable[[Key], None],
    ) -> None:
        self._store = store
        self._ring = ring
        self.shares = Shares(store, tenants)
        self._cache = resources.cache
        self._wake = wake
        self._protected: dict[tuple[Key, str], float] = {}
        # A guest makes one save at a time, and is silent about the next until then.
        self._guest_locks: WeakValueDictionary[Guest, asyncio.Lock] = WeakValueDictionary()
        self._saves = FairSemaphore(_SAVES_AT_ONCE, len(tenants))
        self._restores = FairSemaphore(_RESTORES_AT_ONCE, len(tenants))
        self._trials = FairSemaphore(_TRIALS_AT_ONCE, len(tenants))
        # What the last leader protected is not known, and a status that it wrote may be still on its way.
        self._first_sweep_at = time.monotonic() + resources.late_write_seconds

    async def try_store(self, namespace: str) -> None:
        """So that an unreachable store disturbs no sandbox."""

        async def nothing() -> AsyncIterator[bytes]:
            yield b"trial"

        try:
            async with self._trials.acquire(namespace):
                await self._store.put(namespace, name := new_name(SNAPSHOT_VERSION, "0"), nothing())
                await self.shares.delete(namespace, name)
        except StoreFailed as error:
            raise _store_failed(error) from None

    async def save(
        self, owner: Key, guest: Guest, request: Save, disk: str, version: int, *, is_planned_stop: bool = False
    ) -> Snapshot:
        """`owner` is the resource whose status is to name it. The guest hears nothing until its turn has come."""
        namespace, key = owner.namespace, self._ring.snapshot_keys[self._ring.current]
        name, checksum, size = new_name(version, key.fingerprint), hashlib.sha256(), 0

        async def counted(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
            nonlocal size
            async for chunk in chunks:
                if (size := size + len(chunk)) > amount(disk) + _SPARE_BYTES:
                    raise ReconcileError(
                        Cause.SNAPSHOT_FAILED, f"its files take far more than its disk limit of {disk}."
                    )
                checksum.update(chunk)
                yield chunk

        self._protected[owner, name] = math.inf
        try:
            async with (
                self._guest_locks.setdefault(guest, asyncio.Lock()),
                self._saves.acquire(namespace),
                asyncio.timeout(_TRANSFER_SECONDS),
            ):
                await self.shares.measure()
                if self.shares.of_tenants[namespace].usual < math.inf:
                    # What the tenant has just deleted must not count against it.
                    await self._delete_unneeded(namespace)
                with self.shares.writing(namespace, name, is_planned_stop=is_planned_stop) as grow_to:
                    async with guest.download(request) as chunks:
                        sealed = encrypted(key, namespace, name, counted(_gathered(chunks)))
                        await self._store.put(namespace, name, _reporting_size(sealed, grow_to))
        except StoreFailed as error:
            raise _store_failed(error) from None
        except Refusal as refusal:
            raise ReconcileError(
                Cause.IN_USE if refusal.code == "busy" else Cause.SNAPSHOT_FAILED, str(refusal)
            ) from None
        except OSError as error:
            raise ReconcileError(Cause.SNAPSHOT_FAILED, f"its guest did not send its files: {_why(error)}.") from None
        finally:
            del self._protected[owner, name]
        return self.share(owner, Snapshot(name=name, version=version, size=size, sha256=checksum.hexdigest()))

    def share(self, owner: Key, snapshot: Snapshot) -> Snapshot:
        """Keep it from the sweep until that resource's status names it."""
        self._protected[owner, snapshot.name] = time.monotonic() + _PROTECTED_SECONDS
        return snapshot

    async def restore(self, namespace: str, guest: Guest, snapshot: Snapshot, *, on_other_image: bool = False) -> None:
        """After a `ReconcileError` the guest may hold a part of the files, so it must get no call."""
        request = Restore(version=snapshot.version, is_own=snapshot.is_own, is_on_other_image=on_other_image)
        archive = partial(read_archive, self._store, self._ring, namespace, snapshot)
        try:
            async with self._restores.acquire(namespace), asyncio.timeout(_TRANSFER_SECONDS):
                try:
                    async with aclosing(archive()) as chunks:
                        # What the sockets hold may be minutes of work, if it is many small files.
                        await guest.upload(request, chunks, is_slow=True)
                except Refusal as refusal:
                    async for _ in archive():
                        pass  # The guest may have met the damage before the checksum could show it.
                    raise ReconcileError(
                        Cause.RESTORE_FAILED, f"its files cannot be put back: {refusal}", final=True
                    ) from None
        except Unreadable as error:
            raise ReconcileError(error.cause, f"nothing was restored: {error}", final=True) from None
        except StoreFailed as error:
            raise _store_failed(error) from None
        except OSError as error:
            raise ReconcileError(Cause.RESUMING, f"its guest did not take its files: {_why(error)}.") from None

    def owner_changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        before, now = object_named_by(old), object_named_by(new)
        if new and now:
            self._protected.pop((kind.key(new), now), None)
        if old and before and before != now:
            self._wake(Key(SWEEP, namespace_of(old), ""))

    async def sweep(self, key: Key) -> float:
        began = time.monotonic()
        try:
            await self._delete_unneeded(key.namespace)
            await self.shares.measure()
        except StoreFailed as error:
            _log.warning("Cannot sweep the snapshots of %s: %s", key.namespace, error)
        self._protected = {entry: until for entry, until in self._protected.items() if until > time.monotonic()}
        return wait if (wait := self._first_sweep_at - began) > 0 else _SWEEP_SECONDS

    async def _delete_unneeded(self, namespace: str) -> None:
        """Count the tenant's objects, and delete those that no Sandbox or SandboxSnapshot names."""
        may_delete = time.monotonic() >= self._first_sweep_at
        for name in set(await self.shares.count(namespace)) - self._needed(namespace):
            # It may have come into use during the deletions before it.
            if may_delete and is_known_format(name) and name not in self._needed(namespace):
                await self.shares.delete(namespace, name)

    def _needed(self, namespace: str) -> set[str | None]:
        now = time.monotonic()
        protected = (name for (_, name), until in self._protected.items() if until > now)
        return {*protected, *(object_named_by(owner) for kind in OWNERS for owner in self._cache.all(kind, namespace))}


async def _gathered(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    piece = bytearray()
    async for chunk in chunks:
        piece += chunk
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    if piece:
        yield bytes(piece)


async def _reporting_size(chunks: AsyncIterator[bytes], report: Callable[[int], None]) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        report(size := size + len(chunk))
        yield chunk


def _why(error: OSError) -> str:
    return str(error) or "it is silent"


def _store_failed(error: StoreFailed) -> ReconcileError:
    return ReconcileError(Cause.SNAPSHOT_STORE_FAILED, f"the store of snapshots failed: {error}")
