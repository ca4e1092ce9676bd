"""The Sandbox resources of one pool: find them, start one in a slot, and delete those that take no more runs.

Runs in one sandbox must not slow those in another, so each has CPU reserved. The exception is in slot 0, which starts
wherever any sandbox would. Under load the others would starve it, so it takes runs only while none of them runs.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress

from sandlot.errors import ConflictError, SandboxUnavailableError, SandlotError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, CreateSandbox, default_wait
from sandlot.models.work import RunSettings
from sandlot_core.guests.link import Link
from sandlot_core.resources.causes import NO_CAPACITY, Cause, cause_of
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import (
    ONE_RUN_ANNOTATION,
    RESERVED_CPU_ANNOTATION,
    SANDBOX,
    SHARED_LABEL,
    SNAPSHOT,
    TEMPLATE,
    Key,
    Object,
    digest,
    generation_of,
    labels_of,
    name_of,
    uid_of,
)
from sandlot_gateway.services.records import NAME_TAKEN
from sandlot_gateway.services.sandboxes import Sandboxes, cannot_start, is_fetching_image
from sandlot_protocol.constants import SHARED_LIFE_SECONDS
from sandlot_protocol.messages.turns import TakeTurn
from sandlot_protocol.tasks import spawn

# Only for one that never starts, with no gateway to see it. It must not end a run that began just before retirement.
_TTL_SECONDS = 2 * SHARED_LIFE_SECONDS + MAX_TIMEOUT_SECONDS
# Long enough for the SDK's retries. Its reserved CPU may be keeping other pods from starting.
_IDLE_SECONDS = 30
# Another replica may still be reading the last run's output.
_READING_SECONDS = 0.5
# Until a deleted pod no longer counts against the quota.
_FREEING_SECONDS = 10.0
_SHORTEST_WAIT_SECONDS = 10.0


class Slots:
    def __init__(self, sandboxes: Sandboxes, settings: RunSettings) -> None:
        self._sandboxes = sandboxes
        self._cache = sandboxes.store.cache
        self._spec = {**settings.sandbox_spec(), "resources": settings.resources and settings.resources.to_json()}
        self._spec.pop("network", None)
        self._wait = default_wait(settings.image, settings.snapshot)
        self._making_room: asyncio.Task[None] | None = None
        # After an edit of the template, or a new snapshot of that name, runs go to new sandboxes.
        snapshot = self._cache.get(Key(SNAPSHOT, sandboxes.namespace, settings.snapshot or "")) or {}
        name = settings.template or (snapshot.get("status") or {}).get("origin", {}).get("template", DEFAULT_TEMPLATE)
        sources = [each for each in (snapshot, self._cache.get(Key(TEMPLATE, sandboxes.namespace, name))) if each]
        versions = [(uid_of(each), generation_of(each)) for each in sources]
        self.key = digest([sandboxes.namespace, self._spec, versions])[:16]

    def members(self) -> list[Object]:
        return self._cache.labelled(SANDBOX, self._sandboxes.namespace, SHARED_LABEL, self.key)

    def running_members(self) -> list[Object]:
        return list(filter(_runs, self.members()))

    def running(self) -> list[int]:
        """The slots that take runs now."""
        slots = sorted(int(name_of(each).rpartition("-")[2]) for each in self.running_members())
        return list(filter(None, slots)) or slots

    def lacks_room(self) -> bool:
        return any(cause_of(each) in NO_CAPACITY for each in self.members())

    def is_fetching_image(self) -> bool:
        return any(map(is_fetching_image, self.members()))

    def why_not_running(self) -> SandlotError | None:
        first = self._cache.get(self._sandboxes.key(self._name(0)))
        return cannot_start(first) if first else None

    async def link(self, slot: int, wait: float) -> Link:
        """To the slot's sandbox, which is started if there is none. Raises as a create does."""
        sandboxes = self._sandboxes
        sandbox = self._cache.get(sandboxes.key(self._name(slot)))
        if sandbox and not (_runs(sandbox) or state_of(sandbox).is_pending):
            await sandboxes.store.delete(SANDBOX, sandbox)
            sandbox = None
        sandbox = sandbox or await self._submit(slot)
        if slot and not _runs(sandbox):
            # It waits for a node, which an autoscaler may add. Freed quota is for sandboxes that are needed more.
            sandbox = await sandboxes.started(sandbox, self._wait, not_for={Cause.QUOTA_EXCEEDED})
        elif not _runs(sandbox):
            sandbox = await sandboxes.started(sandbox, max(wait, self._wait))
        return Link.to(sandbox, self._cache, sandboxes.ring)

    async def discard(self, link: Link) -> None:
        await asyncio.sleep(_READING_SECONDS)
        if (sandbox := self._cache.get(link.key)) and uid_of(sandbox) == link.uid:
            await self._sandboxes.discard(sandbox)

    def make_room(self) -> None:
        """If there is none, take a sandbox from the tenant's largest pool, between two of its runs."""
        if self.lacks_room() and (not self._making_room or self._making_room.done()):
            self._making_room = spawn("make room for a shared sandbox", self._delete_another())

    async def _delete_another(self) -> None:
        if others := [
            each for each in self._cache.all(SANDBOX, self._sandboxes.namespace) if _pool_of(each) and _runs(each)
        ]:
            sizes = Counter(map(_pool_of, others))
            chosen = max(others, key=lambda each: (sizes[_pool_of(each)], name_of(each)))
            link = Link.to(chosen, self._cache, self._sandboxes.ring)
            with suppress(SandboxUnavailableError):
                if await take_turn(link) is None:
                    return
            await self.discard(link)
        await asyncio.sleep(_FREEING_SECONDS)

    async def _submit(self, slot: int) -> Object:
        request = CreateSandbox.model_validate(
            {**self._spec, "name": self._name(slot), "ttlSeconds": _TTL_SECONDS, "idleSeconds": _IDLE_SECONDS}
        )
        # Other pods reserve a part of a core on each node, and hardly use it. With two halves, that core is not lost.
        share = "half" if slot <= 2 else "all"
        annotations = {ONE_RUN_ANNOTATION: "true"} | ({RESERVED_CPU_ANNOTATION: share} if slot else {})
        try:
            return await self._sandboxes.submit(request, annotations=annotations, labels={SHARED_LABEL: self.key})
        except ConflictError as error:
            if error.code != NAME_TAKEN:
                raise
            return await self._sandboxes.get(self._name(slot))

    def _name(self, slot: int) -> str:
        return f"shared-{self.key}-{slot}"


async def take_turn(link: Link) -> int | None:
    """None after a long wait. Raises `SandboxUnavailableError` for one that takes no more runs."""
    asked = time.monotonic()
    async with link.guard(), link.guest.repeatable(TakeTurn()) as (_, reply):
        if reply.number is None and time.monotonic() < asked + _SHORTEST_WAIT_SECONDS:
            raise link.malformed()
        return reply.number


def _runs(sandbox: Object) -> bool:
    return state_of(sandbox) is State.RUNNING


def _pool_of(sandbox: Object) -> str | None:
    return labels_of(sandbox).get(SHARED_LABEL)
