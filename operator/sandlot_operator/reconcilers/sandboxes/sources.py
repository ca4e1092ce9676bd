"""Get the files that a new Sandbox starts with, or that a named snapshot is to keep."""

import asyncio
import time
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from sandlot.models.sandboxes import Origin, SandboxSpec, Snapshot
from sandlot_core.guests.link import Link, status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import SANDBOX, SNAPSHOT, Key, Object, name_of, uid_of
from sandlot_core.resources.origins import origin_of
from sandlot_core.resources.snapshots import snapshot_status
from sandlot_core.store.base import Store
from sandlot_operator.reconcilers.sandboxes.origins import inherited
from sandlot_operator.snapshots.transfers import Snapshots, format_of
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.messages.control import Save


@dataclass
class _SharedSave:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    latest: Snapshot | None = None
    begun_at: float = 0


class Sources:
    def __init__(self, store: Store, ring: KeyRing, snapshots: Snapshots) -> None:
        self._store = store
        self._ring = ring
        self._snapshots = snapshots
        self._in_use: WeakValueDictionary[str, _SharedSave] = WeakValueDictionary()

    async def for_sandbox(self, key: Key, spec: SandboxSpec) -> tuple[Snapshot, Origin] | None:
        """What its `snapshot` or its `from` gives it."""
        if spec.snapshot:
            return await self._of_named(key, spec, spec.snapshot)
        if not spec.source:
            return None
        if spec.source == key.name:
            raise ReconcileError(Cause.INVALID_SPEC, "from names this sandbox itself.", final=True)
        source = await self.sandbox(key.namespace, "from", spec.source)
        origin = inherited(origin_of(source), spec)
        files = await self.files_of(key, source)
        return (files, origin) if files else None

    async def sandbox(self, namespace: str, field: str, name: str) -> Object:
        if not (source := await self._store.find(Key(SANDBOX, namespace, name))):
            raise ReconcileError(Cause.SOURCE_NOT_FOUND, f'{field} is "{name}", and there is no such Sandbox.')
        return source

    async def files_of(self, key: Key, source: Object) -> Snapshot | None:
        """For the status of `key`. None if the source has never run. One that is paused is not woken."""
        name, state, status = name_of(source), state_of(source), status_of(source)
        if state is State.FAILED:
            raise ReconcileError(
                Cause.SOURCE_FAILED, f'Sandbox "{name}" has Failed, and its files are gone.', final=True
            )
        if state is State.RUNNING:
            try:
                snapshot = await self._of_running(key, source)
            except ReconcileError:
                if status_of(self._store.cache.get(SANDBOX.key(source)) or {}).pod == status.pod:
                    raise
                raise ReconcileError(
                    Cause.WAITING_FOR_SOURCE, f'Sandbox "{name}" left its pod before it was copied.'
                ) from None
        elif status.snapshot:
            snapshot = status.snapshot
        elif state.is_paused:
            return None
        else:
            raise ReconcileError(
                Cause.WAITING_FOR_SOURCE, f'Sandbox "{name}" is not ready to be copied: {status.message}'
            )
        return self._snapshots.share(key, snapshot.model_copy(update={"is_own": False}))

    async def _of_named(self, key: Key, spec: SandboxSpec, name: str) -> tuple[Snapshot, Origin]:
        if not (named := await self._store.find(Key(SNAPSHOT, key.namespace, name))):
            raise ReconcileError(Cause.SOURCE_NOT_FOUND, f'snapshot is "{name}", and there is no such SandboxSnapshot.')
        status = snapshot_status(named)
        if not (status.snapshot and status.origin):
            cause = Cause.SOURCE_FAILED if status.phase == "Failed" else Cause.WAITING_FOR_SOURCE
            message = f'snapshot "{name}" is {status.phase}: {status.message}'
            raise ReconcileError(cause, message, final=cause is Cause.SOURCE_FAILED)
        origin = inherited(status.origin, spec)
        return self._snapshots.share(key, status.snapshot), origin

    async def _of_running(self, key: Key, source: Object) -> Snapshot:
        """Forks and snapshots that come together share one save, as long as it began after each of them asked."""
        asked_at, shared = time.monotonic(), self._in_use.setdefault(uid_of(source), _SharedSave())
        async with shared.lock:
            if not shared.latest or shared.begun_at < asked_at:
                link, began = Link.to(source, self._store.cache, self._ring), time.monotonic()
                disk, version = link.limits["disk"], format_of(origin_of(source))
                shared.latest = await self._snapshots.save(key, link.guest, Save(freeze=False), disk, version)
                shared.begun_at = began
            return shared.latest
