"""Give each Sandbox one machine while it is not paused, and report its state."""

import asyncio
import time

from sandlot.models.sandboxes import McpServer, Phase, PodReference, SandboxSpec, SandboxStatus, Snapshot
from sandlot_core.guests.link import status_of
from sandlot_core.guests.waking import is_being_woken, wakes_asked
from sandlot_core.resources.causes import NO_CAPACITY, Cause, cause_of
from sandlot_core.resources.lifecycle import State, Trigger, state_of
from sandlot_core.resources.objects import (
    RESERVED_CPU_ANNOTATION,
    SANDBOX,
    Key,
    Object,
    annotations_of,
    created_at,
    generation_of,
    is_shared,
    name_of,
    namespace_of,
    owner_of,
    uid_of,
    version_of,
)
from sandlot_core.resources.origins import origin_of
from sandlot_core.store.base import Conflict, Store
from sandlot_operator.machines.base import Machine, Machines, Shape
from sandlot_operator.machines.shapes import as_shared, check_network, with_origin
from sandlot_operator.pools.reconciler import Pools
from sandlot_operator.pools.warm_probe import check_preload
from sandlot_operator.reconcilers.sandboxes.expiry import delete_once_read, expire
from sandlot_operator.reconcilers.sandboxes.interruptions import interruptible, seconds_to_live
from sandlot_operator.reconcilers.sandboxes.origins import as_started, has_other_image
from sandlot_operator.reconcilers.sandboxes.pauses import Pauses, thaw
from sandlot_operator.reconcilers.sandboxes.planned_stops import PlannedStops
from sandlot_operator.reconcilers.sandboxes.quota_queues import QueuedForQuota, QuotaQueues
from sandlot_operator.reconcilers.sandboxes.sources import Sources
from sandlot_operator.reconcilers.sandboxes.specs import Specs, as_applied
from sandlot_operator.reconcilers.sandboxes.transitions import paused, transition
from sandlot_operator.snapshots.transfers import Snapshots
from sandlot_operator.statuses import ReconcileError, report
from sandlot_protocol.errors import IncompatibleVersion, Refusal
from sandlot_protocol.messages.control import Configure, Description, ProxyAccess

_RETRY_SECONDS = 2.0
_QUEUED_SECONDS = 60.0
_CONFIGURE_SECONDS = 15
# Hanging up wakes the guest, which should not happen during its first call.
_HANG_UP_SECONDS = 5
_RUNNING = Cause.RUNNING, "it can take calls."
_POD_IS_STARTING = "its pod is starting."
_BAD_EDITS = (Cause.INVALID_SPEC, Cause.EXCEEDS_TEMPLATE)


class _NotListening(ReconcileError):
    """Nothing tells us when a guest begins to listen, so this is retried soon."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(Cause.STARTING, _POD_IS_STARTING if machine.is_early else "its guest does not answer yet.")


class Sandboxes:
    def __init__(
        self,
        store: Store,
        machines: Machines,
        specs: Specs,
        pools: Pools,
        quota_queues: QuotaQueues,
        snapshots: Snapshots,
        sources: Sources,
    ) -> None:
        self._store = store
        self._machines = machines
        self._specs = specs
        self._pools = pools
        self._quota_queues = quota_queues
        self._snapshots = snapshots
        self._pauses = Pauses(store, snapshots)
        self._planned_stops = PlannedStops(store, machines, snapshots)
        self._sources = sources

    async def reconcile(self, key: Key) -> float | None:
        sandbox = self._store.cache.get(key)
        left = seconds_to_live(sandbox, time.time()) if sandbox else None
        if sandbox and left is not None and left <= 0:
            sandbox, left = await expire(self._store, sandbox), None
        machine = await self._stop_extra_machines(key, sandbox)
        if not sandbox or state_of(sandbox) is State.FAILED:
            self._quota_queues.leave(key)
            self._pauses.forget(key)
            await self._pools.note_shortage(key, False)
            # The gateway deletes one that never ran, once it has told its callers why.
            if sandbox and is_shared(sandbox) and status_of(sandbox).isolation:
                return await delete_once_read(self._store, sandbox)
            return left if sandbox else None
        retry = await self._advance(sandbox, machine)
        return min((delay for delay in (retry, left) if delay is not None), default=None)

    async def _stop_extra_machines(self, key: Key, sandbox: Object | None) -> Machine | None:
        """Stop all but the sandbox's one machine. A claim whose reply was lost can leave a second."""
        machines = self._machines.of_sandbox(key)
        keep = None
        if sandbox and ((state := state_of(sandbox)).is_pending or state.is_up):
            status = status_of(sandbox)
            own = [machine for machine in machines if owner_of(machine.record) == uid_of(sandbox)]
            keep = next((machine for machine in own if not status.pod or machine.uid == status.pod.uid), None)
        for machine in machines:
            if machine is not keep:
                await self._machines.stop(machine)
        return keep

    async def _advance(self, sandbox: Object, machine: Machine | None) -> float | None:
        status, key = status_of(sandbox), SANDBOX.key(sandbox)
        retry: float | None = None
        try:
            if status.pod:
                machine = machine or await self._machines.deleted(key.namespace, status.pod)
                if machine.ended and machine.error:
                    await self._planned_stops.save(sandbox, status, machine, machine.error)
                    return 0
            spec, refusal = await self._specs.in_force(sandbox, status)
            if status.pod and machine:
                return await self._reconcile_running(sandbox, spec, status, machine, refusal)
            status = await self._reconcile_not_running(sandbox, spec, status, machine)
        except ReconcileError as error:
            may_be_frozen = state_of(sandbox) is State.PAUSING or cause_of(sandbox) is Cause.CHANGE_NOT_APPLIED
            status = _after_error(sandbox, status, error)
            retry = None if error.final else _next_try(sandbox, error, time.time())
            # An edit that cannot be applied ends a pause too, and the guest is then not configured.
            if machine and may_be_frozen and status.phase == Phase.RUNNING:
                retry = retry if await thaw(self._machines.guest(machine)) else _RETRY_SECONDS
        cause = Cause.parse(status.reason)
        self._quota_queues.leave_unless_waiting(key, cause)
        # Runs go on without a further shared sandbox, so no warm pod is given up for one.
        is_optional = RESERVED_CPU_ANNOTATION in annotations_of(sandbox)
        await self._pools.note_shortage(key, cause in NO_CAPACITY and not is_optional)
        await report(self._store, SANDBOX, self._refreshed(sandbox), status)
        return retry

    def _refreshed(self, sandbox: Object) -> Object:
        """Copying its files takes a while, and is not done again for a change to its metadata."""
        latest = self._store.cache.get(SANDBOX.key(sandbox)) or sandbox
        is_same = all(latest.get(part) == sandbox.get(part) for part in ("spec", "status"))
        return latest if is_same and uid_of(latest) == uid_of(sandbox) else sandbox

    async def _reconcile_not_running(
        self, sandbox: Object, spec: SandboxSpec, status: SandboxStatus, machine: Machine | None
    ) -> SandboxStatus:
        """The next status of one that has no machine in use. Its snapshot is in its status before a machine gets it."""
        state = state_of(sandbox)
        if state.is_paused:
            if spec.paused:
                return paused(sandbox, status, status.snapshot, Cause.PAUSED)
            was_paused_by_spec = cause_of(sandbox) is Cause.PAUSED
            return _resuming(sandbox, status) if is_being_woken(sandbox) or was_paused_by_spec else status
        if (spec.source or spec.snapshot) and not status.snapshot and state is State.STARTING:
            async with interruptible(self._store.cache, sandbox):
                found = await self._sources.for_sandbox(SANDBOX.key(sandbox), spec)
            if found:
                status.snapshot, status.origin = found
                return _resuming(sandbox, status)
        if spec.paused:
            return paused(sandbox, status, status.snapshot, Cause.PAUSED)
        return await self._start(sandbox, spec, status.snapshot, machine)

    async def _reconcile_running(
        self,
        sandbox: Object,
        spec: SandboxSpec,
        status: SandboxStatus,
        machine: Machine,
        refusal: ReconcileError | None,
    ) -> float | None:
        """Apply edits to one that runs, and pause it when that is due. With a refusal, `spec` is an earlier one."""
        if (spec.network, spec.credentials) != (status.network, status.credentials):
            # This is written before the guest is asked anything, so that a hostile one cannot delay it.
            granted = {"network": spec.network, "credentials": spec.credentials, "applied_spec": as_applied(spec)}
            await report(self._store, SANDBOX, sandbox, status.model_copy(update=granted))
            return 0
        guest, is_pausing = self._machines.guest(machine), state_of(sandbox) is State.PAUSING
        warning = ReconcileError(Cause.CHANGE_NOT_APPLIED, refusal.message) if refusal else None
        is_current = status.conditions[0].observed_generation == generation_of(sandbox) and not is_being_woken(sandbox)
        is_applied = (
            is_pausing
            or cause_of(sandbox) is Cause.PAUSE_FAILED
            or status.conditions == _applied(sandbox, status, warning).conditions
        )
        if not spec.paused and not (is_current and is_applied):
            await self._apply(sandbox, spec, status, machine, warning)
            return 0
        try:
            is_due = is_pausing or (due_in := await self._pauses.due_in(sandbox, spec, guest)) == 0
            if not is_due:
                # Nothing says when a missing Secret is made.
                return min(due_in or _RETRY_SECONDS, _RETRY_SECONDS) if refusal and not refusal.final else due_in
            if is_shared(sandbox):  # It has no files worth saving.
                await self._store.delete(SANDBOX, sandbox)
                return None
            status.wakes = wakes_asked(sandbox) or None
            await self._pauses.pause(sandbox, spec, status, guest)
        except ReconcileError as error:
            await self._apply(sandbox, spec, status, machine, error if error.cause is Cause.PAUSE_FAILED else warning)
        return 0

    async def _apply(
        self,
        sandbox: Object,
        spec: SandboxSpec,
        status: SandboxStatus,
        machine: Machine,
        warning: ReconcileError | None,
    ) -> None:
        """Tell its guest the spec, and let it carry on after a pause that was abandoned."""
        status.wakes = wakes_asked(sandbox) or None
        if state_of(sandbox) is State.PAUSING:
            await thaw(self._machines.guest(machine))  # Configuring does too, but may have to wait for the Store.
        env = await self._specs.environment(sandbox, spec)
        await self._configure(sandbox, spec, machine, env, status.template_mcp_servers)
        status.mcp_servers, status.applied_spec = spec.mcp_servers, as_applied(spec)
        await report(self._store, SANDBOX, sandbox, _applied(sandbox, status, warning))

    async def _start(
        self, sandbox: Object, spec: SandboxSpec, snapshot: Snapshot | None, machine: Machine | None
    ) -> SandboxStatus:
        origin = origin_of(sandbox)
        shape = as_shared(with_origin(await self._specs.shape(namespace_of(sandbox), spec), origin), sandbox)
        check_network(spec.network, shape)
        env = await self._specs.environment(sandbox, spec)
        fingerprint = self._machines.fingerprint(namespace_of(sandbox), shape)
        # No user code has run yet, so a machine that is outdated, or that died in the pool, can be replaced.
        if machine and (machine.fingerprint != fingerprint or (machine.ended and machine.was_warm)):
            await self._require_latest(sandbox)
            await self._machines.stop(machine)
            machine = None
        has_waited = bool(machine)
        if not machine:
            with self._quota_queues.attempt(sandbox, fingerprint):
                machine = await self._pools.acquire(sandbox, shape)
        if not machine.address:
            raise await self._machines.why_not_up(machine) or ReconcileError(Cause.STARTING, _POD_IS_STARTING)
        await self._machines.open(machine)
        about = await self._configure(sandbox, spec, machine, env, shape.spec.mcp_servers)
        _check_shared(about, shape)
        check_preload(about, shape.template)
        self._pools.note_start(namespace_of(sandbox), shape, waited=has_waited or not machine.was_warm)
        if snapshot:
            guest, is_other = self._machines.guest(machine), has_other_image(origin, machine)
            async with interruptible(self._store.cache, sandbox):
                await self._snapshots.restore(namespace_of(sandbox), guest, snapshot, on_other_image=is_other)
        status = SandboxStatus(
            wakes=wakes_asked(sandbox) or None,
            isolation="gvisor",
            origin=as_started(origin, shape, machine),
            pod=PodReference(name=machine.name, uid=machine.uid, address=machine.address, ring_key=machine.ring_key),
            resources={name: str(value) for name, value in shape.limits},
            network=spec.network,
            credentials=spec.credentials,
            template_mcp_servers=shape.spec.mcp_servers,
            mcp_servers=spec.mcp_servers,
            applied_spec=as_applied(spec),
            unenforced_limits=["disk"] if about.has_image_volumes else self._machines.unenforced_limits,
            node_reachable=machine.reaches_node or None,
            warm_start=machine.was_warm,
            browser=about.browser or None,
        )
        return transition(sandbox, status, Trigger.START, *_RUNNING)

    async def _require_latest(self, sandbox: Object) -> None:
        """It may be Running, by a write whose reply was lost."""
        latest = await self._store.fetch(key := SANDBOX.key(sandbox))
        if not latest or version_of(latest) != version_of(sandbox):
            raise Conflict(f"{key} has changed.")

    async def _configure(
        self,
        sandbox: Object,
        spec: SandboxSpec,
        machine: Machine,
        env: dict[str, str],
        template_servers: list[McpServer] | None,
    ) -> Description:
        ring, namespace, guest = self._machines.ring, namespace_of(sandbox), self._machines.guest(machine)
        proxy = ProxyAccess(
            address=await self._machines.proxy_address(),
            credential=ring.egress_credential(namespace, name_of(sandbox), uid_of(sandbox), machine.ring_key),
            direct=self._machines.direct_ranges(namespace, spec.template),
        )
        servers = [server.name for server in [*(template_servers or ()), *(spec.mcp_servers or ())]]
        origin = origin_of(sandbox)
        request = Configure(env=(origin.env or {}) | env, proxy=proxy, mcp_servers=servers, workdir=origin.workdir)
        if spec.credentials:
            from sandlot_core.authority import Authority  # cryptography is slow to import.

            request.authority = Authority(ring.authority_seed(namespace, uid_of(sandbox), machine.ring_key)).pem
        try:
            async with (
                asyncio.timeout(_CONFIGURE_SECONDS),
                guest.repeatable(request, keep_seconds=_HANG_UP_SECONDS) as (_, about),
            ):
                reply = about
        except IncompatibleVersion as error:
            raise ReconcileError(Cause.IMAGE_INCOMPATIBLE, f"{error}.", final=True) from None
        except (OSError, Refusal):
            raise _NotListening(machine) from None
        if not reply.gvisor:
            message = "its pod does not run in gVisor. Check the handler of the chart's runtimeClassName."
            raise ReconcileError(Cause.NOT_ISOLATED, message, final=True)
        if origin.user and not reply.has_account and not state_of(sandbox).is_up:
            raise _too_old(spec.template, "user")
        if spec.credentials and not reply.has_authority:
            raise _too_old(spec.template, "credentials", final=not state_of(sandbox).is_up)
        return reply


def _too_old(template: str, feature: str, *, final: bool = True) -> ReconcileError:
    message = f'the guest in the image of template "{template}" is too old for `{feature}`. Rebuild that image.'
    return ReconcileError(Cause.IMAGE_INCOMPATIBLE, message, final=final)


def _check_shared(about: Description, shape: Shape) -> None:
    if not shape.is_shared or about.may_make_namespaces:
        return
    if about.may_make_namespaces is None:
        raise _too_old(shape.template, "isolation: namespace")
    message = "its pod's seccomp profile forbids `isolation: namespace`."
    advice = "An admin allows it with `podSecurity: baseline` under that tenant in the chart's values."
    raise ReconcileError(Cause.POD_REFUSED, f"{message} {advice}", final=True)


def _applied(sandbox: Object, status: SandboxStatus, warning: ReconcileError | None) -> SandboxStatus:
    cause, message = (warning.cause, warning.message) if warning else _RUNNING
    return transition(sandbox, status, Trigger.APPLY_SPEC, cause, message)


def _resuming(sandbox: Object, status: SandboxStatus) -> SandboxStatus:
    return transition(sandbox, status, Trigger.RESUME, Cause.RESUMING, "its files are being put in place.")


def _after_error(sandbox: Object, status: SandboxStatus, error: ReconcileError) -> SandboxStatus:
    if state_of(sandbox).is_up and (not error.final or error.cause in _BAD_EDITS):
        # A change that cannot be applied does not cost a running sandbox its files.
        return transition(sandbox, status, Trigger.REFUSE_CHANGE, Cause.CHANGE_NOT_APPLIED, error.message)
    return transition(sandbox, status, Trigger.FAIL if error.final else Trigger.WAIT, error.cause, error.message)


def _next_try(sandbox: Object, error: ReconcileError, now: float) -> float:
    if isinstance(error, _NotListening):
        # A slow start means a busy node, which polling many guests at once would slow further.
        return min(max((now - created_at(sandbox)) / 50, 0.03), _RETRY_SECONDS)
    return _QUEUED_SECONDS if isinstance(error, QueuedForQuota) else _RETRY_SECONDS
