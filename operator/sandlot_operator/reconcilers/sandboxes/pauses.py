"""Pause a running sandbox when its spec says so, or when it has been idle.

Each step is in its status before the next begins: `Pausing`, then `Paused` with the stored snapshot, and only then
does its machine go. So whenever the operator dies, the files are in the machine or in the store.
"""

import asyncio
import time

from sandlot.models.sandboxes import SandboxSpec, SandboxStatus
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import State, Trigger, state_of
from sandlot_core.resources.objects import SANDBOX, Key, Object, generation_of
from sandlot_core.resources.origins import origin_of
from sandlot_core.store.base import Store
from sandlot_operator.reconcilers.sandboxes.interruptions import interruptible
from sandlot_operator.reconcilers.sandboxes.transitions import paused, transition
from sandlot_operator.snapshots.transfers import Snapshots, format_of
from sandlot_operator.statuses import ReconcileError, report
from sandlot_protocol.client import Guest
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.control import GetIdleTime, Save, Thaw

# A gateway that has not seen `Pausing` yet gets this long to make the call that it was about to.
_NOTICE_SECONDS = 1.0
_ASK_SECONDS = 10
_MAX_POLL_SECONDS = 30.0
# Trying the store costs the sandbox nothing, while a failed save has frozen its processes.
_RETRY_SECONDS, _SAVE_RETRY_SECONDS = 5.0, 120.0


class Pauses:
    def __init__(self, store: Store, snapshots: Snapshots) -> None:
        self._store = store
        self._snapshots = snapshots
        self._not_before: dict[Key, tuple[int, float]] = {}

    def forget(self, key: Key) -> None:
        self._not_before.pop(key, None)

    async def due_in(self, sandbox: Object, spec: SandboxSpec, guest: Guest) -> float | None:
        """Seconds until it may be time to pause: 0 for now, and None for never."""
        generation, moment = self._not_before.get(SANDBOX.key(sandbox), (0, 0))
        if generation == generation_of(sandbox) and (left := moment - time.monotonic()) > 0:
            return left
        if spec.paused or not spec.idle_seconds:
            return 0 if spec.paused else None
        idle = 0.0
        try:
            async with asyncio.timeout(_ASK_SECONDS):
                idle = (await guest.ask(GetIdleTime(limit=spec.idle_seconds))).seconds
        except (OSError, Refusal):
            pass  # Too busy to answer is not idle.
        left = spec.idle_seconds - idle
        return 0 if left <= 0 else max(0.2, min(left, spec.idle_seconds / 4, _MAX_POLL_SECONDS))

    async def pause(self, sandbox: Object, spec: SandboxSpec, status: SandboxStatus, guest: Guest) -> None:
        """Take the next step. After a `ReconcileError`, the guest has to be thawed."""
        key = SANDBOX.key(sandbox)
        try:
            if state_of(sandbox) is not State.PAUSING:
                async with interruptible(self._store.cache, sandbox):
                    await self._snapshots.try_store(key.namespace)
                pausing = transition(sandbox, status, Trigger.BEGIN_PAUSE, Cause.PAUSING, "its files are being saved.")
                await report(self._store, SANDBOX, sandbox, pausing)
                return
            async with interruptible(self._store.cache, sandbox):
                await asyncio.sleep(0 if spec.paused else _NOTICE_SECONDS)
                request = Save(freeze=True, if_idle_for=None if spec.paused else spec.idle_seconds)
                disk = (status.resources or {})["disk"]
                snapshot = await self._snapshots.save(key, guest, request, disk, format_of(origin_of(sandbox)))
                latest = self._store.cache.get(key) or sandbox
        except ReconcileError as error:
            failure = self._failed(sandbox, error)
            raise (error if error.cause is Cause.IN_USE else failure) from None
        saved = paused(sandbox, status, snapshot, Cause.PAUSED if spec.paused else Cause.IDLE)
        await report(self._store, SANDBOX, latest, saved)

    def _failed(self, sandbox: Object, error: ReconcileError) -> ReconcileError:
        wait = _SAVE_RETRY_SECONDS if error.cause is Cause.SNAPSHOT_FAILED else _RETRY_SECONDS
        self._not_before[SANDBOX.key(sandbox)] = generation_of(sandbox), time.monotonic() + wait
        return ReconcileError(Cause.PAUSE_FAILED, f"it could not be paused, and goes on running: {error.message}")


async def thaw(guest: Guest) -> bool:
    """Let it carry on after a pause that was abandoned. False if it may be frozen still."""
    try:
        async with asyncio.timeout(_ASK_SECONDS):
            await guest.ask(Thaw())
    except (OSError, Refusal):
        return False
    return True
