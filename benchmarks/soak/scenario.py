"""Play a plan: rounds of faults, then a stretch with none, over which memory is measured."""

import asyncio
from dataclasses import dataclass

from benchmarks.growth.checks import until
from benchmarks.growth.kube import for_each
from benchmarks.soak.control_plane import TIMEOUT_SECONDS, ControlPlane
from benchmarks.soak.counter import RunCounter
from benchmarks.soak.faults import Faults
from benchmarks.soak.memory import measuring
from benchmarks.soak.plan import Plan, Round, Run, Traffic, Victim, Visit, size_of
from benchmarks.soak.record import Record
from benchmarks.soak.user import User

_AT_ONCE_WITHOUT_FAULTS = 6


@dataclass(frozen=True)
class Scenario:
    plan: Plan
    prefix: str
    user: User
    counter: RunCounter
    faults: Faults
    plane: ControlPlane
    record: Record

    async def play(self) -> None:
        await for_each(self.plan.residents, self.user.create)
        for each in self.plan.rounds:
            await self._round(each)
        await self.plane.wait_until_ready(drained=True)
        await self._without_faults("Warming up", self.plan.warm_up)
        async with measuring(self.plane, self.record.memory):
            await self._without_faults("Measuring memory", self.plan.steady)
        self._say("Deleting the last sandboxes")
        await for_each(self.plan.residents, self.user.delete)

    async def _round(self, round: Round) -> None:
        victims = [self.prefix + victim.sandbox for victim in round.victims]
        doomed_runs = [run for victim in round.victims for run in victim.doomed]
        await for_each(round.victims, self._prepare)
        async with asyncio.TaskGroup() as tasks:
            held = {run.id: tasks.create_task(self.user.run(run, held=True)) for run in (*round.held, *doomed_runs)}
            await self._wait_until_in_flight(held)
            doomed = {run.id for run in doomed_runs if not held[run.id].done()}
            for operation in self.record.operations:
                operation.doomed |= operation.id in doomed
            for index, item in enumerate(round.traffic):
                tasks.create_task(self._do(item, after=round.seconds * index / len(round.traffic)))
            for step in round.steps:
                self._say(f"Fault: {', '.join(step)}")
                await for_each(step, lambda fault: self.faults.inject(fault, victims))
            # The full form holds its calls past the time that an old gateway gives them to finish.
            await self.plane.wait_until_ready(drained=not self.plan.short)
            self._say("The pods are ready")
            self.counter.release(run.id for run in round.held)
        await self.user.clear_executions()
        await for_each((victim.sandbox for victim in round.victims), self.user.delete)

    async def _prepare(self, victim: Victim) -> None:
        await self.user.create(victim.sandbox)
        await self.user.run(victim.earlier)

    async def _wait_until_in_flight(self, runs: dict[str, asyncio.Task[None]]) -> None:
        async def have_reported() -> bool:
            return all(run in self.record.nonces or task.done() for run, task in runs.items())

        await until("the held runs to reach the counter", have_reported, TIMEOUT_SECONDS)

    async def _without_faults(self, title: str, traffic: Traffic) -> None:
        self._say(f"{title}, over {size_of(traffic)} operations")
        await for_each(traffic, self._do, at_once=_AT_ONCE_WITHOUT_FAULTS)
        await self.user.clear_executions()

    async def _do(self, item: Run | Visit, after: float = 0) -> None:
        await asyncio.sleep(after)
        if isinstance(item, Run):
            await self.user.run(item)
            return
        await self.user.create(item.sandbox)
        for run in item.runs:
            await self.user.run(run)
        await self.user.delete(item.sandbox)

    def _say(self, news: str) -> None:
        print(f"[{self.record.clock():4.0f} s] {news}", flush=True)
