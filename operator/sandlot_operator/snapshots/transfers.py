"""Carry files between guests and the store, as bytes that are counted and hashed but never opened."""

import asyncio
import hashlib
import logging
import math
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from weakref import WeakValueDictionary

from sandlot.models.fields import amount
from sandlot.models.sandboxes import Origin, Snapshot
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import SANDBOX, SNAPSHOT, Key, Kind, Object, namespace_of
from sandlot_core.snapshots.stores.base import NotStored, SnapshotStore, StoreFailed
from sandlot_core.store.base import Store
from sandlot_operator.snapshots.fair_semaphore import FairSemaphore
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.client import Guest
from sandlot_protocol.constants import ROOT_SNAPSHOT_VERSION, SNAPSHOT_VERSION, USER_SNAPSHOT_VERSION
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.control import Restore, Save

SWEEP = Kind("Snapshots", "snapshots")
"""Only a key for the work queue."""
OWNERS = (SANDBOX, SNAPSHOT)
"""The kinds whose statuses keep a file in the store."""
_SUFFIXES = {
    version: f".v{version}.tar.gz" for version in (SNAPSHOT_VERSION, ROOT_SNAPSHOT_VERSION, USER_SNAPSHOT_VERSION)
}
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
    def __init__(self, store: SnapshotStore, resources: Store, tenants: int, wake: Callable[[Key], None]) -> None:
        self._store = store
        self._cache = resources.cache
        self._wake = wake
        self._protected: dict[tuple[Key, str], float] = {}
        # A guest makes one save at a time, and is silent about the next until then.
        self._guest_locks: WeakValueDictionary[Guest, asyncio.Lock] = WeakValueDictionary()
        self._saves = FairSemaphore(_SAVES_AT_ONCE, tenants)
        self._restores = FairSemaphore(_RESTORES_AT_ONCE, tenants)
        self._trials = FairSemaphore(_TRIALS_AT_ONCE, tenants)
        # What the last leader protected is not known, and a status that it wrote may be still on its way.
        self._first_sweep_at = time.monotonic() + resources.late_write_seconds

    async def try_store(self, namespace: str) -> None:
        """So that an unreachable store disturbs no sandbox."""

        async def nothing() -> AsyncIterator[bytes]:
            yield b"trial"

        try:
            async with self._trials.acquire(namespace):
                await self._store.put(namespace, name := uuid.uuid4().hex + _SUFFIXES[SNAPSHOT_VERSION], nothing())
                await self._store.delete(namespace, name)
        except StoreFailed as error:
            raise _store_failed(error) from None

    async def save(
        self, owner: Key, guest: Guest, request: Save, disk: str, version: int = SNAPSHOT_VERSION
    ) -> Snapshot:
        """`owner` is the resource whose status is to name it. The guest hears nothing until its turn has come."""
        name, checksum, size = uuid.uuid4().hex + _SUFFIXES[version], hashlib.sha256(), 0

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
                self._saves.acquire(owner.namespace),
                asyncio.timeout(_TRANSFER_SECONDS),
                guest.download(request) as chunks,
            ):
                await self._store.put(owner.namespace, name, counted(_gathered(chunks)))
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
        try:
            async with self._restores.acquire(namespace), asyncio.timeout(_TRANSFER_SECONDS):
                try:
                    async with aclosing(self._checked(namespace, snapshot)) as chunks:
                        # What the sockets hold may be minutes of work, if it is many small files.
                        await guest.upload(request, chunks, is_slow=True)
                except Refusal as refusal:
                    async for _ in self._checked(namespace, snapshot):
                        pass  # The guest may have met the damage before the checksum could show it.
                    raise ReconcileError(
                        Cause.RESTORE_FAILED, f"its files cannot be put back: {refusal}", final=True
                    ) from None
        except NotStored:
            raise _damaged(snapshot, "is missing from the store") from None
        except StoreFailed as error:
            raise _store_failed(error) from None
        except OSError as error:
            raise ReconcileError(Cause.RESUMING, f"its guest did not take its files: {_why(error)}.") from None

    def owner_changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        before, now = _named_by(old), _named_by(new)
        if new and now:
            self._protected.pop((kind.key(new), now), None)
        if old and before and before != now:
            self._wake(Key(SWEEP, namespace_of(old), ""))

    async def sweep(self, key: Key) -> float:
        """Delete those that no Sandbox or SandboxSnapshot names."""
        if (wait := self._first_sweep_at - time.monotonic()) > 0:
            return wait
        try:
            for name in set(await self._store.names(key.namespace)) - self._needed(key.namespace):
                # It may have come into use during the deletions before it.
                if name.endswith(tuple(_SUFFIXES.values())) and name not in self._needed(key.namespace):
                    await self._store.delete(key.namespace, name)
        except StoreFailed as error:
            _log.warning("Cannot sweep the snapshots of %s: %s", key.namespace, error)
        self._protected = {entry: until for entry, until in self._protected.items() if until > time.monotonic()}
        return _SWEEP_SECONDS

    def _needed(self, namespace: str) -> set[str | None]:
        now = time.monotonic()
        protected = (name for (_, name), until in self._protected.items() if until > now)
        return {*protected, *(_named_by(owner) for kind in OWNERS for owner in self._cache.all(kind, namespace))}

    async def _checked(self, namespace: str, snapshot: Snapshot) -> AsyncGenerator[bytes, None]:
        checksum, size = hashlib.sha256(), 0
        async for chunk in self._store.get(namespace, snapshot.name):
            checksum.update(chunk)
            if (size := size + len(chunk)) > snapshot.size:
                break
            yield chunk
        if (size, checksum.hexdigest()) != (snapshot.size, snapshot.sha256):
            raise _damaged(snapshot, "does not match its checksum")


async def _gathered(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    piece = bytearray()
    async for chunk in chunks:
        piece += chunk
        if len(piece) >= _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    if piece:
        yield bytes(piece)


def _why(error: OSError) -> str:
    return str(error) or "it is silent"


def _named_by(owner: Object | None) -> str | None:
    name: str | None = (((owner or {}).get("status") or {}).get("snapshot") or {}).get("name")
    return name


def _store_failed(error: StoreFailed) -> ReconcileError:
    return ReconcileError(Cause.SNAPSHOT_STORE_FAILED, f"the store of snapshots failed: {error}")


def _damaged(snapshot: Snapshot, how: str) -> ReconcileError:
    message = (
        f'its snapshot "{snapshot.name}" {how}, so nothing was restored. Put it back from a backup, and call again.'
    )
    return ReconcileError(Cause.SNAPSHOT_DAMAGED, message, final=True)
