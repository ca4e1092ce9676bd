"""Run a sandbox's process for as long as its Machine record exists, as a kubelet does for a pod."""

import asyncio
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

from sandlot.errors import SetupError
from sandlot.models.sandboxes import Limits
from sandlot_core.guests.link import status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import (
    SANDBOX,
    TEMPLATE,
    Key,
    Kind,
    Object,
    ends_with_its_creator,
    name_of,
    uid_of,
)
from sandlot_core.store.base import Store
from sandlot_operator.machines.local.contents import Contents
from sandlot_operator.machines.local.fleet import MACHINE
from sandlot_operator.machines.local.host import Host
from sandlot_operator.machines.local.process import SandboxProcess, sweep
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.tasks import spawn

_STOPPED = {"reason": Cause.EXITED, "message": "the local gateway stopped."}
_GRACE_SECONDS = 300
_log = logging.getLogger(__name__)


class Runner:
    def __init__(self, store: Store, ring: KeyRing, host: Host, folder: Path, proxy: Path) -> None:
        self._store = store
        self._ring = ring
        self._host = host
        self._folder = folder
        self._proxy = proxy
        self._contents = Contents(host)
        self._running: dict[str, asyncio.Task[None]] = {}
        # Starting is all CPU, so more at once would only make each of them late. No sandbox queues behind a pool.
        at_once = max(2, len(os.sched_getaffinity(0)))
        self._starting = {owner.name: asyncio.Semaphore(at_once) for owner in (SANDBOX, TEMPLATE)}

    async def start(self, namespace: str) -> None:
        await asyncio.to_thread(sweep, self._host, self._folder)
        for record in self._store.cache.all(MACHINE, namespace):
            if _owner_kind(record) == SANDBOX.name:
                await self._report(MACHINE.key(record), _STOPPED)
            else:
                await self._store.delete(MACHINE, record)
        self._store.cache.listen(self._changed)

    async def drain(self, namespace: str) -> None:
        """Give the running sandboxes notice, and wait until their reconcilers have saved them or given up."""
        cache, stops_at = self._store.cache, time.time() + _GRACE_SECONDS
        running = [each for each in cache.all(SANDBOX, namespace) if _runs(each) and not ends_with_its_creator(each)]
        if running:
            _log.warning("Saving the files of running sandboxes: %d. Another signal gives that up.", len(running))
        for sandbox in running:
            pod = sandbox["status"]["pod"]
            if "address" in (cache.get(key := Key(MACHINE, namespace, pod["name"])) or {}).get("status", ()):
                await self._report(key, {**_STOPPED, "address": pod["address"], "stopsAt": stops_at})
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS + 5):
                for sandbox in running:
                    now = await cache.wait_for(SANDBOX.key(sandbox), lambda now: not _runs(now))
                    if now and state_of(now) is State.FAILED:
                        _log.error('Sandbox "%s" is lost: %s', name_of(now), status_of(now).message)

    async def stop(self) -> None:
        tasks = list(self._running.values())
        for task in tasks:
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not MACHINE:
            return
        if new and not old:
            uid = uid_of(new)
            self._running[uid] = spawn(f"run {MACHINE.key(new)}", self._run(new))
            self._running[uid].add_done_callback(lambda _: self._running.pop(uid))
        elif old and not new and (task := self._running.get(uid_of(old))):
            task.cancel()

    async def _run(self, record: Object) -> None:
        key = MACHINE.key(record)
        limits = Limits.model_validate(record["spec"]["limits"])
        guest_key = self._ring.guest_key(key.namespace, key.name)

        async def waiting(cause: Cause, message: str) -> None:
            await self._report(key, {"reason": cause, "message": message})

        try:
            content = await self._contents.prepare(record["spec"], waiting)
            preload, user, is_shared = (record["spec"][field] for field in ("preload", "user", "shared"))
            # No run in a shared sandbox can signal the guest, and each would need a second fork.
            host = content.host.with_killable_first_process() if is_shared else content.host
            host = host.on_cores(record["spec"].get("cores", ()))
            async with self._starting[_owner_kind(record)]:
                process = await SandboxProcess.start(
                    host,
                    self._folder,
                    key.name,
                    guest_key,
                    limits,
                    self._proxy,
                    preload,
                    content.custom,
                    user,
                    is_shared=is_shared,
                )
        except ReconcileError as error:
            await self._report(key, {"reason": error.cause, "message": error.message})
            return
        except (SetupError, OSError) as error:
            await self._report(key, {"reason": Cause.EXITED, "message": f"it did not start: {error}"})
            return
        try:
            started = {"imageDigest": content.image_digest, "runtime": content.host.runtime.name}
            await self._report(key, {"address": process.address, **started})
            cause, message = await process.wait()
            await self._report(key, {"reason": cause, "message": message})
        finally:
            await asyncio.shield(spawn(f"stop {key}", process.stop()))

    async def _report(self, key: Key, status: Object) -> None:
        if record := self._store.cache.get(key):
            await self._store.update_status(MACHINE, record, status)


def _runs(sandbox: Object | None) -> bool:
    return bool(sandbox and state_of(sandbox).is_up)


def _owner_kind(record: Object) -> str:
    return str(record["metadata"]["ownerReferences"][0]["kind"])
