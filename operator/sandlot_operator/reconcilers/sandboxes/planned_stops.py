"""Save a running sandbox whose machine is about to stop: its pod is being evicted, or the local gateway is stopping.

It is paused in the usual steps, but a call does not interrupt this, and a failure is final.
"""

import asyncio
import time
from contextlib import suppress

from sandlot.models.sandboxes import SandboxStatus, Snapshot
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import State, Trigger, state_of
from sandlot_core.resources.objects import SANDBOX, Object, ends_with_its_creator, uid_of
from sandlot_core.resources.origins import origin_of
from sandlot_core.store.base import Conflict, Store
from sandlot_operator.machines.base import Machine, Machines
from sandlot_operator.reconcilers.sandboxes.transitions import paused, transition
from sandlot_operator.snapshots.transfers import Snapshots, format_of
from sandlot_operator.statuses import ReconcileError, report
from sandlot_protocol.client import Guest
from sandlot_protocol.messages.control import Save

# The same drain may be moving the store's own pod.
_STORE_SECONDS, _RETRY_SECONDS = 30.0, 2.0


class PlannedStops:
    def __init__(self, store: Store, machines: Machines, snapshots: Snapshots) -> None:
        self._store = store
        self._machines = machines
        self._snapshots = snapshots

    async def save(self, sandbox: Object, status: SandboxStatus, machine: Machine, ending: ReconcileError) -> None:
        """Take the next step for a machine that has ended, or will. Raises `ending` if the files are lost."""
        key, is_pausing = SANDBOX.key(sandbox), state_of(sandbox) is State.PAUSING
        if not (machine.address and machine.stops_at) or ends_with_its_creator(sandbox):
            raise _not_saved(ending, "it ended during the save.") if is_pausing else ending
        if not is_pausing:
            message = f"{ending.message} Its files are being saved."
            pausing = transition(sandbox, status, Trigger.BEGIN_PAUSE, Cause.PAUSING, message)
            await report(self._store, SANDBOX, sandbox, pausing)
            return
        try:
            async with asyncio.timeout(machine.stops_at - time.time()):
                snapshot = await self._copy(sandbox, self._machines.guest(machine), (status.resources or {})["disk"])
        except TimeoutError:
            raise _not_saved(ending, "the grace period ran out.") from None
        except ReconcileError as failure:
            raise _not_saved(ending, failure.message) from None
        message = f"{ending.message} Its files are saved, and a call wakes it."
        saved = paused(sandbox, status, snapshot, Cause.STOPPED, message)
        # There may be no time for another save, so an edit or a call must not undo this one.
        while (latest := self._store.cache.get(key)) and uid_of(latest) == uid_of(sandbox):
            with suppress(Conflict):
                await report(self._store, SANDBOX, latest, saved)
                return
            await asyncio.sleep(0.05)

    async def _copy(self, sandbox: Object, guest: Guest, disk: str) -> Snapshot:
        key, version = SANDBOX.key(sandbox), format_of(origin_of(sandbox))
        give_up_at = time.monotonic() + _STORE_SECONDS
        while True:
            try:
                return await self._snapshots.save(key, guest, Save(freeze=True), disk, version, is_planned_stop=True)
            except ReconcileError as failure:
                if failure.cause is not Cause.SNAPSHOT_STORE_FAILED or time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)


def _not_saved(ending: ReconcileError, why: str) -> ReconcileError:
    return ReconcileError(ending.cause, f"{ending.message} Its files could not be saved: {why}", final=True)
