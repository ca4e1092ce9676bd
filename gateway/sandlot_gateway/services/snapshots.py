"""A tenant's named snapshots: take or replace one and wait for it, describe it and read it. The operator stores it."""

import asyncio
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from sandlot.errors import ConflictError, SandlotError, SnapshotError
from sandlot.models.sandboxes import Origin, Snapshot
from sandlot.models.snapshots import CreateSnapshot, SnapshotInfo, SnapshotSpec, SnapshotStatus
from sandlot_core.guests.link import status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause, cause_of
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import SNAPSHOT, Object, digest, name_of, namespace_of
from sandlot_core.resources.snapshots import is_observed, snapshot_status, stored_spec
from sandlot_core.snapshots.archives import Unreadable, read_archive
from sandlot_core.snapshots.stores.base import SnapshotStore, StoreFailed
from sandlot_core.store.base import Conflict, Missing
from sandlot_gateway.services.records import NAME_TAKEN, Records, key_reused

_IN_PROGRESS = (Cause.SAVING, Cause.WAITING_FOR_SOURCE)


class Snapshots(Records):
    kind = SNAPSHOT

    async def take(self, source: Object, request: CreateSnapshot, wait: float, idempotency_key: str | None) -> Object:
        """Return it stored, or else raise and leave things as they were."""
        self._note(request.name)
        options = request.model_dump(exclude={"name", "replace"})
        mark = digest(idempotency_key or uuid.uuid4().hex)
        spec = SnapshotSpec(sandbox=name_of(source), request_id=mark, **options).to_json()
        asked = await self._ask(request, spec, idempotency_key)

        def is_answered(now: Object) -> bool:
            return _mark(now["spec"]) != mark or (is_observed(now) and cause_of(now) not in _IN_PROGRESS)

        try:
            now = await self._when(asked, is_answered, wait)
        except asyncio.CancelledError:
            await self._withdraw(request.name, mark)
            raise
        if stored := now if _mark(stored_spec(now)) == mark else await self._withdraw(request.name, mark):
            return stored
        if _mark(now["spec"]) != mark:
            raise ConflictError(f'Snapshot "{request.name}" was replaced by another request.', code="replaced")
        status = snapshot_status(now)
        what = "could not be taken" if is_answered(now) else f"was not stored within {wait:g} seconds"
        raise SnapshotError(f'Snapshot "{request.name}" {what} ({status.reason}): {status.message}')

    async def get(self, name: str) -> Object:
        """Past the cache, since another replica may have stored or replaced it a moment ago."""
        if not (resource := await self.store.fetch(SNAPSHOT.key(await super().get(name)))):
            raise self.not_found(name)
        return resource

    async def origin_of(self, name: str) -> Origin:
        """Raises unless a sandbox can start from it now."""
        status = snapshot_status(await self.get(name))
        if not status.origin:
            raise _not_ready(name, status)
        return status.origin

    async def _ask(self, request: CreateSnapshot, spec: Object, idempotency_key: str | None) -> Object:
        while True:
            current = await self.store.fetch(self.key(request.name))
            if current and _mark(current["spec"]) == _mark(spec):
                if current["spec"] != spec:
                    raise key_reused()
                return current
            if current and request.replace:
                with suppress(Conflict, Missing):
                    return await self.store.update(SNAPSHOT, {**current, "spec": spec})
                continue
            try:
                return await self._create(request.name, spec, idempotency_key)
            except ConflictError as error:
                if error.code != NAME_TAKEN:
                    raise
                if not request.replace:
                    raise ConflictError(f"{error} Delete it, or set `replace`.", code=NAME_TAKEN) from None

    async def _withdraw(self, name: str, mark: str) -> Object | None:
        """Undo a request. If it has been stored after all, it is left, and returned."""
        with suppress(SandlotError):
            while (now := await self.store.fetch(self.key(name))) and _mark(now["spec"]) == mark:
                if _mark(older := stored_spec(now)) == mark:
                    return now
                with suppress(Conflict):
                    if older:
                        await self.store.update(SNAPSHOT, {**now, "spec": older})
                    else:
                        await self.store.delete(SNAPSHOT, now, unchanged=True)
                    break
        return None


def saved_files(owner: Object) -> Snapshot:
    """Of a SandboxSnapshot, or of a Sandbox that has no machine."""
    name = name_of(owner)
    if owner["kind"] == SNAPSHOT.name:
        if not (named := snapshot_status(owner)).snapshot:
            raise _not_ready(name, named)
        return named.snapshot
    if not (status := status_of(owner)).snapshot:
        message = f'Sandbox "{name}" is {status.phase}, and has no saved files.'
        advice = " Pause it first, or take a named snapshot." * state_of(owner).is_up
        raise ConflictError(message + advice, code="sandbox_not_paused")
    return status.snapshot


async def archive_of(owner: Object, store: SnapshotStore, ring: KeyRing) -> AsyncGenerator[bytes, None]:
    """Its saved files, decrypted."""
    failure = f'{owner["kind"]} "{name_of(owner)}" cannot be decrypted'
    try:
        async with aclosing(read_archive(store, ring, namespace_of(owner), saved_files(owner))) as chunks:
            async for chunk in chunks:
                yield chunk
    except Unreadable as error:
        raise ConflictError(f"{failure}: {error}", code="snapshot_unreadable") from None
    except StoreFailed as error:
        raise SnapshotError(f"{failure}, since the gateway cannot read the store: {error}") from None


def describe(snapshot: Object) -> SnapshotInfo:
    status, spec = snapshot_status(snapshot), stored_spec(snapshot) or snapshot["spec"]
    origin = status.origin or Origin()
    return SnapshotInfo(
        name=name_of(snapshot),
        phase=status.phase,
        reason=status.reason,
        message=status.message,
        sandbox=spec["sandbox"],
        template=origin.template,
        image=origin.image,
        image_digest=origin.image_digest,
        root=origin.root,
        user=origin.user,
        env=origin.env or {},
        workdir=origin.workdir,
        revision=spec.get("revision") if status.snapshot else None,
        size=status.snapshot.size if status.snapshot else 0,
        created_at=status.taken_at or snapshot["metadata"]["creationTimestamp"],
        ttl_seconds=spec.get("ttlSeconds"),
    )


def _not_ready(name: str, status: SnapshotStatus) -> ConflictError:
    return ConflictError(f'Snapshot "{name}" is {status.phase}: {status.message}', code="snapshot_not_ready")


def _mark(spec: Object | None) -> str | None:
    return (spec or {}).get("requestId")
