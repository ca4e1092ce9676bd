"""Delete a local sandbox when the process that made it ends."""

import asyncio
import os
import time
from datetime import datetime
from pathlib import Path

from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import OWNER_PID_ANNOTATION, SANDBOX, Kind, Object, annotations_of, uid_of
from sandlot_core.store.base import Store
from sandlot_protocol.tasks import spawn


class OwnerWatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._watched: dict[str, int] = {}

    async def start(self, namespace: str) -> None:
        # Their machines ended with the last gateway. An owner that still lives gets to read why.
        for sandbox in self._store.cache.all(SANDBOX, namespace):
            if not (pid := annotations_of(sandbox).get(OWNER_PID_ANNOTATION)):
                continue
            has_begun = not state_of(sandbox).is_pending or "snapshot" in sandbox.get("status", ())
            if has_begun and _could_have_made(int(pid), sandbox):
                self._changed(SANDBOX, None, sandbox)
            else:
                await self._store.delete(SANDBOX, sandbox)
        self._store.cache.listen(self._changed)

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not SANDBOX:
            return
        if old and not new:
            self._forget(old)
        elif new and not old and (pid := annotations_of(new).get(OWNER_PID_ANNOTATION)):
            try:
                handle = self._watched[uid_of(new)] = os.pidfd_open(int(pid))
            except ProcessLookupError:
                self._orphaned(new)
            except OSError:
                return  # Before Linux 5.3 it is left to its ttlSeconds.
            else:
                asyncio.get_running_loop().add_reader(handle, self._orphaned, new)

    def _orphaned(self, sandbox: Object) -> None:
        self._forget(sandbox)
        spawn("delete an orphan", self._store.delete(SANDBOX, sandbox))

    def _forget(self, sandbox: Object) -> None:
        if (handle := self._watched.pop(uid_of(sandbox), None)) is not None:
            asyncio.get_running_loop().remove_reader(handle)
            os.close(handle)


def _could_have_made(pid: int, sandbox: Object) -> bool:
    """Ids are reused, so the process must be older than the sandbox, whose time is in whole seconds."""
    try:
        ticks = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19])
    except OSError:
        return False
    began = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    return began < datetime.fromisoformat(sandbox["metadata"]["creationTimestamp"]).timestamp() + 1
