"""Grow the tenant to each size in turn, measure there, and leave the cluster as it was."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import TypeVar

from benchmarks.growth import kubelet, probes, processes
from benchmarks.growth.checks import GrowthError, until
from benchmarks.growth.devcluster import refuse_any_other_cluster
from benchmarks.growth.finished_executions import FinishedExecutions
from benchmarks.growth.kube import PODS, QUOTA, TEMPLATES, Json, Kube
from benchmarks.growth.nodes import Nodes
from benchmarks.growth.plan import Plan, Size
from benchmarks.growth.release import COMPONENTS, Release
from benchmarks.growth.run_resources import RunResources
from benchmarks.growth.simulated_sandboxes import SimulatedSandboxes
from benchmarks.growth.targets import judge
from benchmarks.growth.writes import WriteCounter
from sandlot import AsyncSandbox
from sandlot.errors import GatewayError
from sandlot.models.sandboxes import Phase

T = TypeVar("T")


async def measure(plan: Plan) -> Json:
    began = time.perf_counter()
    await refuse_any_other_cluster()
    try:
        async with Kube.connect() as kube:
            undo = AsyncExitStack()
            work = asyncio.create_task(_Experiment(kube, plan).run(undo))
            with _signals_cancel(work):
                async with undo:
                    result = await work
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    targets = [] if plan.answers_only else judge(result["stages"])
    return {**result, "short": plan.answers_only, "targets": targets, "seconds": time.perf_counter() - began}


@contextmanager
def _signals_cancel(work: asyncio.Task[Json]) -> Iterator[None]:
    """They end the work, but never the clean-up, which would leave the node cordoned."""
    loop = asyncio.get_running_loop()

    def cancel(*_: object) -> None:
        loop.call_soon_threadsafe(work.cancel)

    before = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Experiment:
    def __init__(self, kube: Kube, plan: Plan) -> None:
        self._kube = kube
        self._plan = plan
        self._resources = RunResources(kube)
        self._nodes = Nodes(kube, self._resources.prefix, plan.sizes[-1].sandboxes)
        self._sandboxes = SimulatedSandboxes(kube, self._resources, self._nodes)
        self._executions = FinishedExecutions(kube, self._resources)
        self._release = Release(kube)
        self._writes = WriteCounter(kube, self._resources.prefix)
        self._began = time.perf_counter()

    async def run(self, undo: AsyncExitStack) -> Json:
        await self._prepare(undo)
        guest = await kubelet.start_guest(undo)
        async with asyncio.TaskGroup() as tasks:
            simulation = tasks.create_task(kubelet.run_pods(self._kube, self._nodes.simulated, guest), name="kubelet")
            execution_bytes = await self._executions.run_original()
            stages = [await self._stage(size) for size in self._plan.sizes]
            if not self._plan.answers_only:
                stages[-1]["gateway_restart"] = await self._restart_gateway()
            simulation.cancel()
        return {"cores": os.cpu_count(), "execution_bytes": execution_bytes, "stages": stages}

    async def _prepare(self, undo: AsyncExitStack) -> None:
        undo.push_async_callback(self._recovered)
        await self._writes.begin(undo)
        if not self._plan.answers_only:
            await self._release.lift_quota(undo)
            # New processes, so that the memory that earlier work left in them is not counted.
            await asyncio.gather(*map(self._release.start, COMPONENTS))
        await self._recovered()
        # Kubernetes records a node's Events in `default`.
        undo.push_async_callback(self._resources.remove, "/api/v1/namespaces/default/events", self._resources.prefix)
        await self._nodes.join(undo)
        undo.push_async_callback(self._clear)

    async def _clear(self) -> None:
        self._say("cleaning up")
        try:
            if not self._plan.answers_only:
                await self._release.stop("operator")
        finally:
            await self._resources.remove_all()

    async def _recovered(self) -> None:
        """Wait for the tenant's own pool and quota. A pod that they start later could land on a simulated node."""

        async def is_whole() -> bool:
            pool, quota = await self._kube.get(f"{TEMPLATES}/python"), await self._kube.get(QUOTA)
            counted = int(quota["status"]["used"]["pods"].replace("k", "000"))
            is_full = pool.get("status", {}).get("ready", 0) >= pool["spec"]["warm"]
            return is_full and counted <= len(await self._kube.names(PODS))

        await until("the tenant's pool to fill and its quota to be counted", is_whole, pause=0.25)

    async def _stage(self, size: Size) -> Json:
        stage: Json = size._asdict()
        if size.sandboxes > len(self._sandboxes.names):
            stage["start"] = await self._add_sandboxes(size.sandboxes)
        if size.executions > len(self._executions.names):
            stage |= await self._add_executions(size.executions)
        self._say(f"measuring at {size.sandboxes:,} Sandboxes and {size.executions:,} Executions")
        stage |= await probes.claims_and_calls(self._kube, self._resources, self._nodes, self._plan)
        stage["lists"] = await self._lists()
        is_last = size == self._plan.sizes[-1]
        return stage | await self._idle(self._plan.last_idle_seconds if is_last else self._plan.idle_seconds)

    async def _add_sandboxes(self, count: int) -> Json:
        self._say(f"growing to {count:,} Sandboxes")
        await self._recovered()
        added, writes = count - len(self._sandboxes.names), await self._writes.count()
        seconds, cpu = await self._with_cpu(lambda: self._sandboxes.grow_to(count))
        writes = await self._writes.count() - writes
        if writes < added:
            raise GrowthError(f"Only {writes} writes were counted for {added} Sandboxes, so that count is not sound.")
        return {"added": added, "seconds": seconds, "operator_writes": writes, "cpu_seconds": cpu}

    async def _add_executions(self, count: int) -> Json:
        self._say(f"growing to {count:,} Executions")
        if self._plan.answers_only:
            await self._executions.grow_to(count)
            return {}
        # A running operator would answer each one with a status of its own, and double the time that this takes.
        await self._release.stop("operator")
        await self._executions.grow_to(count)
        return {"operator_restart": await self._start_operator()}

    async def _start_operator(self) -> Json:
        """The seconds from asking for its pod until a new Sandbox has answered."""
        self._say("starting the operator")
        began, writes = time.perf_counter(), await self._writes.count()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._release.start("operator"))
            async with AsyncSandbox.create(name=f"{self._resources.prefix}first", wait=240) as box:
                await probes.ask(box, 7)
                seconds = time.perf_counter() - began
        await self._recovered()
        return {"seconds": seconds, "writes": await self._writes.count() - writes}

    async def _restart_gateway(self) -> Json:
        """The seconds from asking for its pod until a Sandbox answers through it."""

        async def answers() -> bool:
            with suppress(GatewayError, TimeoutError):
                await asyncio.wait_for(probes.ask(box, 7), 0.5)
                return True
            return False

        self._say("restarting the gateway")
        box = await AsyncSandbox.create(name=f"{self._resources.prefix}last")
        await self._release.stop("gateway")
        began = time.perf_counter()
        await self._release.start("gateway")
        await until("a call through the new gateway", answers)
        seconds = time.perf_counter() - began
        await self._lists()
        used = processes.usage((await processes.find(self._release))["gateway"])
        return {"seconds": seconds, "peak_bytes": used.peak_bytes}

    async def _lists(self) -> Json:
        return {
            "sandboxes": await probes.walk("sandboxes", self._plan.page, self._sandboxes.names, Phase.RUNNING),
            "executions": await probes.walk("executions", self._plan.page, self._executions.names, "Succeeded"),
        }

    async def _idle(self, seconds: float) -> Json:
        if not self._plan.answers_only:
            await processes.wait_for_quiet()
        writes = await self._writes.count()
        _, cpu = await self._with_cpu(lambda: asyncio.sleep(seconds))
        idle = {
            "seconds": seconds,
            "operator_writes": await self._writes.count() - writes,
            "cores": {program: spent / seconds for program, spent in cpu.items()},
        }
        used = {program: processes.usage(folder) for program, folder in (await processes.find(self._release)).items()}
        return {
            "idle": idle,
            "resident_bytes": {program: use.resident_bytes for program, use in used.items()},
            "peak_bytes": {program: used[program].peak_bytes for program in COMPONENTS},
        }

    async def _with_cpu(self, work: Callable[[], Awaitable[T]]) -> tuple[T, dict[str, float]]:
        """Its value, and the CPU seconds that each program spent meanwhile."""
        folders = await processes.find(self._release)
        before = {program: processes.usage(folder).cpu_seconds for program, folder in folders.items()}
        value = await work()
        return value, {
            program: processes.usage(folders[program]).cpu_seconds - then for program, then in before.items()
        }

    def _say(self, what: str) -> None:
        # The terminal may be gone, and the clean-up must still run.
        with suppress(OSError):
            print(f"[{time.perf_counter() - self._began:4.0f} s] growth: {what}", file=sys.stderr, flush=True)
