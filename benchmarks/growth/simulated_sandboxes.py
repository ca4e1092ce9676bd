"""The Sandboxes on simulated nodes. The operator treats them as it would any others."""

import asyncio
import time
from contextlib import aclosing

from benchmarks.growth.checks import GrowthError
from benchmarks.growth.kube import SANDBOXES, Json, Kube, for_each
from benchmarks.growth.nodes import Nodes
from benchmarks.growth.run_resources import RunResources
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import name_of

# How many are starting at any time, as from that many clients that each wait for their sandbox.
_STARTING = 64
_START_SECONDS = 90


class SimulatedSandboxes:
    def __init__(self, kube: Kube, own: RunResources, nodes: Nodes) -> None:
        self._kube = kube
        self._resources = own
        self._nodes = nodes
        self._template = f"{own.prefix}simulated"
        self._starting: dict[str, asyncio.Future[Json]] = {}
        self.names: list[str] = []

    async def grow_to(self, count: int) -> float:
        """Returns the seconds from the first create until the last is Ready."""
        if not self.names:
            await self._resources.copy_template(self._template, warm=0)
        new = [f"{self._template}-{number}" for number in range(len(self.names), count)]
        await self._nodes.open_only("simulated")
        began = time.perf_counter()
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._follow())
            await for_each(new, self._start, at_once=_STARTING)
            following.cancel()
        seconds = time.perf_counter() - began
        self.names += new
        await self._nodes.open_only("real")
        return seconds

    async def _start(self, name: str) -> None:
        settled = self._starting[name] = asyncio.get_running_loop().create_future()
        await self._kube.create(SANDBOXES, self._resources.manifest("Sandbox", name, {"template": self._template}))
        await asyncio.wait([settled], timeout=_START_SECONDS)
        sandbox = settled.result() if settled.done() else await self._kube.get(f"{SANDBOXES}/{name}")
        if not state_of(sandbox).is_up:
            raise GrowthError(f'Sandbox "{name}" did not start on a simulated node: {sandbox.get("status")}')

    async def _follow(self) -> None:
        async with aclosing(self._kube.watch(SANDBOXES)) as sandboxes:
            async for sandbox in sandboxes:
                if not state_of(sandbox).is_pending and (settled := self._starting.pop(name_of(sandbox), None)):
                    settled.set_result(sandbox)
