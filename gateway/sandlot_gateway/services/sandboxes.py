"""A tenant's sandboxes: make, change, pause, wake or fork one and wait for it, describe it, reach its guest."""

import asyncio
import time
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sandlot.connection import checked
from sandlot.errors import (
    CapacityError,
    ConflictError,
    PauseError,
    SandboxNotFoundError,
    SandboxStartError,
    SandboxUnavailableError,
    SandlotError,
)
from sandlot.models.sandboxes import (
    DEFAULT_TEMPLATE,
    START_WAIT_SECONDS,
    CreateSandbox,
    Network,
    SandboxInfo,
    UpdateSandbox,
    default_wait,
)
from sandlot_core import audit
from sandlot_core.guests.link import Gone, Link, status_of
from sandlot_core.guests.waking import is_being_woken, wake
from sandlot_core.resources.causes import NEEDS_INTERVENTION, NO_CAPACITY, Cause, cause_of
from sandlot_core.resources.ceilings import chart_source
from sandlot_core.resources.credentials import secrets_named
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import (
    ONE_RUN_ANNOTATION,
    OWNER_PID_ANNOTATION,
    SANDBOX,
    TEMPLATE,
    Key,
    Object,
    generation_of,
    labels_of,
    name_of,
    timestamp,
    uid_of,
)
from sandlot_core.resources.origins import origin_of
from sandlot_core.store.base import Conflict, Missing
from sandlot_gateway.services import sandbox_changes
from sandlot_gateway.services.records import Records
from sandlot_gateway.services.sandbox_changes import creation_time, network_of, user_labels
from sandlot_gateway.services.snapshots import Snapshots

Check = Callable[[Object], object]
# After the API server's restart, a network plugin can take over a minute to hear of new pods.
_NOT_WAITED_FOR = NEEDS_INTERVENTION - {Cause.NETWORK_NOT_ISOLATED}


@dataclass(frozen=True)
class Sandboxes(Records):
    kind = SANDBOX
    missing = SandboxNotFoundError

    template_source: Callable[[str], str] = chart_source
    """Where the admin changes a template."""

    async def create(
        self,
        request: CreateSandbox,
        *,
        wait: float | None = None,
        idempotency_key: str | None = None,
        owner_pid: int | None = None,
        for_one_run: bool = False,
        annotations: dict[str, str] | None = None,
    ) -> Object:
        """Return it Running, or Paused if it asks to be, or else raise and leave nothing behind."""
        annotations = (annotations or {}) | ({OWNER_PID_ANNOTATION: str(owner_pid)} if owner_pid else {})
        annotations |= {ONE_RUN_ANNOTATION: "true"} if for_one_run else {}
        sandbox = await self.submit(request, idempotency_key, annotations=annotations)
        # A repeated request may find one that is Pending because it is waking, and its files must not be discarded.
        if state_of(sandbox) is not State.STARTING:
            return sandbox
        return await self.started(sandbox, wait or default_wait(request.image, request.snapshot))

    async def submit(
        self,
        request: CreateSandbox,
        idempotency_key: str | None = None,
        *,
        annotations: dict[str, str],
        labels: dict[str, str] | None = None,
    ) -> Object:
        """Write its resource. `labels` take the place of the request's."""
        spec = request.to_json()
        if request.credentials and not request.source and "network" not in request.model_fields_set:
            hosts = (host for credential in request.credentials for host in credential.hosts)
            spec["network"] = Network(allow=list(dict.fromkeys(hosts))).to_json()
        audit.note(secrets=request.secrets, credentials=secrets_named(spec.get("credentials")), forkOf=request.source)
        audit.note(image=request.image, root=request.root or None, snapshot=request.snapshot)
        if request.snapshot:
            origin = await Snapshots(self.store, self.ring, self.namespace).origin_of(request.snapshot)
            spec["template"] = request.template if "template" in request.model_fields_set else origin.template
        name, own_labels = spec.pop("name", None), spec.pop("labels", None)
        return await self._create(name, spec, idempotency_key, annotations, labels or own_labels)

    async def started(self, sandbox: Object, wait: float, not_for: Set[Cause] = frozenset()) -> Object:
        """Wait for a new one, except with a cause in `not_for`. Delete it if it does not start."""
        try:
            sandbox = await self._settled(sandbox, wait, not_for)
            if not (state_of(sandbox).is_up or state_of(sandbox).is_paused):
                raise cannot_start(sandbox)
        except (SandlotError, asyncio.CancelledError):
            await self.discard(sandbox)
            raise
        return sandbox

    async def discard(self, sandbox: Object) -> None:
        """If the Store is unreachable, its ttlSeconds will remove it."""
        with suppress(SandlotError):
            await self.store.delete(SANDBOX, sandbox)

    async def living(self, name: str) -> Object:
        """As it is now, without waking it. Raises if it has Failed."""
        return _unless_failed(await self.get(name))

    async def link(self, name: str) -> Link:
        """Waits for a sandbox that is still starting, and wakes one that is paused."""
        return Link.to(await self._awake(await self.get(name), START_WAIT_SECONDS), self.store.cache, self.ring)

    async def link_if_running(self, name: str) -> Link:
        """Neither waits for it nor wakes it."""
        sandbox = await self.living(name)
        if (state := state_of(sandbox)) is not State.RUNNING:
            why = "is paused, and this does not wake it" if state.needs_waking else "is still starting"
            raise ConflictError(f'Sandbox "{name}" {why}. Ask once it is running.', code="sandbox_not_running")
        return Link.to(sandbox, self.store.cache, self.ring)

    async def fork(self, name: str, changes: CreateSandbox, **options: Any) -> Object:
        """It gets the source's spec and labels, except for what `changes` sets. Takes the options of `create`."""
        source = await self.get(name)
        # What came from a named snapshot is in the source's status, and the operator copies it from there.
        spec = {field: value for field, value in source["spec"].items() if field not in ("paused", "snapshot")}
        spec.setdefault("ttlSeconds", None)  # A resource without one never expires, while a request gets an hour.
        with checked():
            request = CreateSandbox.model_validate({**spec, **changes.model_dump(exclude_unset=True), "from": name})
        if request.labels is None:
            request.labels = user_labels(source)
        return await self.create(request, **options)

    async def update(
        self, name: str, changes: UpdateSandbox, wait: float = START_WAIT_SECONDS, *, check: Check = bool
    ) -> Object:
        """Return it once the changes hold, without waking it. A refusal leaves all of it as it was.

        `check` may raise. It is given the very version that would be changed.
        """
        audit.note(changed=sorted(changes.model_dump(exclude_unset=True)))
        before, patch, asked = await self._patch(await self.living(name), changes, check)
        # One that is not up takes its network from its spec when it starts.
        if patch["spec"].keys() <= {"ttlSeconds"} or not state_of(asked).is_up:
            return asked

        def is_answered(now: Object) -> bool:
            seen = status_of(now).conditions[0].observed_generation if state_of(now).is_up else None
            return seen is None or seen >= generation_of(asked)

        now = _unless_failed(await self._when(asked, is_answered, wait))
        if not is_answered(now):
            raise SandboxUnavailableError(f'Sandbox "{name}" is not changed yet, and will be once the operator acts.')
        is_latest = "network" in patch["spec"] and network_of(now["spec"]) == changes.network
        if is_latest and state_of(now).is_up and network_of(now["status"]) != changes.network:
            # Its template was narrowed a moment ago.
            await self.store.patch(SANDBOX, now, sandbox_changes.undoing(patch, before))
            raise sandbox_changes.refused(now, status_of(now).message, "exceeds_template")
        return now

    async def _patch(self, sandbox: Object, changes: UpdateSandbox, check: Check) -> tuple[Object, Object, Object]:
        """The sandbox that the changes were checked against, the patch, and the sandbox with it."""
        name, template = name_of(sandbox), sandbox["spec"].get("template", DEFAULT_TEMPLATE)
        while True:
            check(sandbox)
            ceiling = self.store.cache.get(Key(TEMPLATE, self.namespace, template))
            sandbox_changes.check_ceiling(sandbox, changes.network, ceiling, self.template_source(template))
            patch = sandbox_changes.patch_for(sandbox, changes)
            with suppress(Conflict, Missing):
                return sandbox, patch, await self.store.patch(SANDBOX, sandbox, patch, unchanged=True)
            if not (latest := await self.store.fetch(self.key(name))) or uid_of(latest) != uid_of(sandbox):
                raise self.not_found(name)
            sandbox = latest

    async def pause(self, name: str, wait: float, *, remove_ttl: bool = False) -> Object:
        """Return it Paused, or raise and leave it running."""
        spec = {"paused": True, "ttlSeconds": None} if remove_ttl else {"paused": True}
        asked = await self.store.patch(SANDBOX, await self.living(name), {"spec": spec})

        def is_answered(now: Object) -> bool:
            status = status_of(now)
            is_current = bool(status.conditions) and status.conditions[0].observed_generation == generation_of(now)
            is_over = _has_stopped(now) or cause_of(now) in (Cause.PAUSE_FAILED, Cause.CHANGE_NOT_APPLIED)
            return not now["spec"].get("paused") or (is_current and is_over)

        now = await self._when(asked, is_answered, wait)
        status = status_of(now)
        if not now["spec"].get("paused"):
            raise ConflictError(f'Sandbox "{name}" was woken by a call while it was being paused.', code="woken")
        if _has_stopped(now):
            return _unless_failed(now)
        if not is_answered(now):
            raise SandboxUnavailableError(f'Sandbox "{name}" is not paused yet, and will be: {status.message}')
        await self.store.patch(SANDBOX, now, {"spec": {"paused": False}})
        raise PauseError(f'Sandbox "{name}": {status.message}')

    async def resume(self, name: str, wait: float) -> Object:
        sandbox = await self.get(name)
        if sandbox["spec"].get("paused") and not state_of(sandbox).needs_waking:
            sandbox = await self.store.patch(SANDBOX, sandbox, {"spec": {"paused": False}})
        return _unless_failed(await self._awake(sandbox, wait))

    async def _awake(self, sandbox: Object, seconds: float) -> Object:
        """Return it Running or Failed."""
        deadline, has_asked = time.monotonic() + seconds, False
        while (state := state_of(sandbox)) not in (State.RUNNING, State.FAILED):
            left = deadline - time.monotonic()
            if state.is_pending:
                if state_of(sandbox := await self._settled(sandbox, left)).is_pending:
                    raise cannot_start(sandbox)
                has_asked = True
            elif left <= 0 or (has_asked and state is State.WAKE_FAILED):
                raise cannot_start(sandbox)
            else:
                with suppress(Conflict):
                    await wake(self.store, sandbox)
                    has_asked = True
                sandbox = await self._when(sandbox, _has_answered_wake, left)
        return sandbox

    async def _settled(self, sandbox: Object, seconds: float, not_for: Set[Cause] = frozenset()) -> Object:
        def is_settled(now: Object) -> bool:
            return not state_of(now).is_pending or cause_of(now) in _NOT_WAITED_FOR | not_for

        now = await self._when(sandbox, is_settled, seconds)
        if is_fetching_image(now):
            # The local fleet's first use of a template or an image is no reason to fail.
            await self.store.cache.wait_for(SANDBOX.key(now), lambda now: not is_fetching_image(now))
            return await self._settled(sandbox, max(seconds, START_WAIT_SECONDS), not_for)
        return now


def describe(sandbox: Object) -> SandboxInfo:
    status, spec, name = status_of(sandbox), sandbox.get("spec") or {}, name_of(sandbox)
    origin, ttl = origin_of(sandbox), spec.get("ttlSeconds")
    return SandboxInfo(
        name=name,
        phase=status.phase,
        reason=status.reason,
        message=status.message,
        labels=user_labels(sandbox),
        template=spec.get("template", DEFAULT_TEMPLATE),
        image=origin.image,
        image_digest=origin.image_digest,
        root=origin.root,
        user=origin.user,
        snapshot=spec.get("snapshot"),
        forked_from=spec.get("from"),
        isolation=status.isolation,
        env=spec.get("env") or {},
        secrets=spec.get("secrets") or [],
        credentials=spec.get("credentials") or [],
        network=network_of(spec),
        resources=status.resources or {},
        unenforced_limits=status.unenforced_limits or [],
        node_reachable=bool(status.node_reachable),
        warm_start=status.warm_start,
        created_at=sandbox["metadata"]["creationTimestamp"],
        ttl_seconds=ttl,
        expires_at=timestamp(creation_time(sandbox) + ttl) if ttl else None,
        on_expiry=spec.get("onExpiry") or "delete",
        idle_seconds=spec.get("idleSeconds"),
        browser=bool(status.browser),
    )


def labelled(labels: Iterable[tuple[str, str]]) -> Callable[[Object], bool]:
    """For `page`: whether a sandbox has every one of these."""
    wanted = set(labels)
    return lambda sandbox: labels_of(sandbox).items() >= wanted


def _has_stopped(sandbox: Object) -> bool:
    return state_of(sandbox).is_paused or state_of(sandbox) is State.FAILED


def _has_answered_wake(sandbox: Object) -> bool:
    return not (state_of(sandbox).needs_waking and is_being_woken(sandbox))


def _unless_failed(sandbox: Object) -> Object:
    if state_of(sandbox) is State.FAILED:
        raise Gone.of(sandbox)
    return sandbox


def is_fetching_image(sandbox: Object | None) -> bool:
    return bool(sandbox and cause_of(sandbox) in (Cause.BUILDING_RUNTIME, Cause.PULLING_IMAGE))


def cannot_start(sandbox: Object) -> SandlotError:
    state, cause, status = state_of(sandbox), cause_of(sandbox), status_of(sandbox)
    message = f'Sandbox "{name_of(sandbox)}" is {status.phase} ({status.reason}): {status.message}'
    if cause in NO_CAPACITY:
        return CapacityError(message)
    has_given_up = state is State.WAKE_FAILED and not is_being_woken(sandbox)
    if state is State.FAILED or cause in NEEDS_INTERVENTION or has_given_up:
        return SandboxStartError(message)
    return SandboxUnavailableError(message)
