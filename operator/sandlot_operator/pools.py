"""Keep each template's warm machines ready."""

import time
from collections import defaultdict

from sandlot.models.sandboxes import TemplateStatus
from sandlot_core.objects import TEMPLATE, Key, Object, owner_of, uid_of
from sandlot_core.store.base import Store
from sandlot_operator.machines.base import Machine, Machines, Shape
from sandlot_operator.shapes import shape_of
from sandlot_operator.statuses import Obstacle, condition, report

_RETRY_SECONDS = 2.0
_AFTER_A_DEATH_SECONDS = 15.0


class Pools:
    def __init__(self, store: Store, machines: Machines) -> None:
        self._store = store
        self._machines = machines
        self._deaths: dict[Key, tuple[float, Obstacle]] = {}
        self._short: defaultdict[str, set[str]] = defaultdict(set)

    def note_shortage(self, sandbox: Key, short: bool) -> None:
        """While a sandbox waits for quota or room, its namespace's pools take none."""
        names = self._short[sandbox.namespace]
        (names.add if short else names.discard)(sandbox.name)

    async def reconcile(self, key: Key) -> float | None:
        template = self._store.cache.get(key)
        if not template:
            self._deaths.pop(key, None)
            await self._trim(key, None, None)
            return None
        try:
            shape = shape_of(template)
            await self._trim(key, template, shape)
            await self._fill(key, template, shape)
            waiting = [machine for machine in self._pool(key) if not machine.address]
            if waiting:
                raise waiting[-1].obstacle or Obstacle("Filling", "its pods are starting.")
            state, retry = (True, "PoolFull", f"{shape.spec.warm} warm pods are ready."), None
        except Obstacle as obstacle:
            state, retry = (False, obstacle.reason, obstacle.message), _RETRY_SECONDS
        ready = sum(bool(machine.address) for machine in self._pool(key))
        status = TemplateStatus(ready=ready, conditions=condition(template, "Ready", *state))
        await report(self._store, TEMPLATE, template, status)
        return retry

    def _pool(self, key: Key) -> list[Machine]:
        return self._machines.pool(key.namespace, key.name)

    async def _trim(self, key: Key, template: Object | None, shape: Shape | None) -> None:
        room = shape.spec.warm if shape else 0
        for machine in self._pool(key):
            if machine.ended and machine.obstacle:
                self._deaths[key] = time.monotonic() + _AFTER_A_DEATH_SECONDS, machine.obstacle
            current = template and shape and owner_of(machine.record) == uid_of(template)
            if room and current and shape and not machine.ended and self._machines.fits(machine, shape):
                room -= 1
            else:
                await self._machines.stop(machine)

    async def _fill(self, key: Key, template: Object, shape: Shape) -> None:
        for _ in range(shape.spec.warm - len(self._pool(key))):
            until, death = self._deaths.get(key, (0, None))
            if death and time.monotonic() < until:
                raise Obstacle(death.reason, f"a warm pod ended: {death.message}")
            if self._short[key.namespace]:
                raise Obstacle("Filling", "sandboxes are waiting for quota or room, and they come first.")
            await self._machines.start_warm(template, shape)
