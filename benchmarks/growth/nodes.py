"""Simulated nodes beside the real one, and the choice of which kind takes new pods."""

import asyncio
import math
from contextlib import AsyncExitStack
from typing import Literal

from benchmarks.growth.checks import GrowthError, until
from benchmarks.growth.kube import NODES, PODS, Json, Kube, for_each
from sandlot_core.resources.objects import timestamp
from sandlot_protocol.tasks import spawn

_PODS_EACH = 110
_CAPACITY = {"pods": str(_PODS_EACH), "cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti"}
_CORDONED, _NOT_READY = "node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready"
# Kubernetes gives a node up after 50 seconds of silence.
_HEARTBEAT_SECONDS = 15


class Nodes:
    def __init__(self, kube: Kube, prefix: str, pods: int) -> None:
        self._kube = kube
        self._real: list[str] = []
        self.simulated = [f"{prefix}node-{number}" for number in range(math.ceil(pods / _PODS_EACH))]

    async def join(self, undo: AsyncExitStack) -> None:
        self._real = await self._kube.names(NODES, fieldSelector="spec.unschedulable=false")
        if not self._real:
            raise GrowthError("Every node is cordoned. Run: kubectl uncordon NODE")
        undo.push_async_callback(self._leave)
        for name in self.simulated:
            status = {"capacity": _CAPACITY, "allocatable": _CAPACITY, **_alive()}
            node = {"metadata": {"name": name}, "spec": {"unschedulable": True}, "status": status}
            await self._kube.create(NODES, node)
        # They go on through the clean-up, or Kubernetes would turn on each of the nodes' pods.
        undo.callback(spawn("heartbeats", self._keep_alive()).cancel)

    async def _keep_alive(self) -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            for name in self.simulated:
                await self._kube.patch(f"{NODES}/{name}/status", {"status": _alive()})

    async def open_only(self, which: Literal["real", "simulated", "none"]) -> None:
        """A template cannot choose its nodes, so the others are cordoned."""
        chosen = {"real": self._real, "simulated": self.simulated, "none": []}[which]
        await self._cordon([name for name in self._real + self.simulated if name not in chosen], True)
        await self._cordon(chosen, False)

    async def _cordon(self, names: list[str], closed: bool) -> None:
        async def change(name: str) -> None:
            async def has_taken_effect() -> bool:
                taints = (await self._kube.get(f"{NODES}/{name}"))["spec"].get("taints", [])
                held = {taint["key"] for taint in taints} & {_CORDONED, _NOT_READY}
                return _CORDONED in held if closed else not held

            await self._kube.patch(f"{NODES}/{name}", {"spec": {"unschedulable": closed or None}})
            await until(f"the taints of node {name} to follow its cordon", has_taken_effect)

        await for_each(names, change)

    async def _leave(self) -> None:
        try:
            await for_each(self.simulated, self._remove)
        finally:
            await self._cordon(self._real, False)

    async def _remove(self, name: str) -> None:
        await self._kube.delete(f"{NODES}/{name}")
        # Another template's warm pod may have strayed here, and Kubernetes would take a minute to collect it.
        await self._kube.delete(PODS, fieldSelector=f"spec.nodeName={name}", gracePeriodSeconds="0")


def _alive() -> Json:
    return {
        "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated", "lastHeartbeatTime": timestamp()}]
    }
