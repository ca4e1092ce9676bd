"""Set a soak up, enforce its deadline, and clean up however it ends."""

import asyncio
import secrets
import signal
from collections.abc import Iterator

import aiohttp

from benchmarks.growth.checks import GrowthError, until
from benchmarks.growth.devcluster import refuse_any_other_cluster
from benchmarks.growth.kube import EVENTS, EXECUTIONS, PODS, SANDBOXES, Kube, for_each
from benchmarks.soak.control_plane import ControlPlane
from benchmarks.soak.counter import counting
from benchmarks.soak.faults import Faults, Outages
from benchmarks.soak.leftovers import inventory, left_over
from benchmarks.soak.plan import Plan
from benchmarks.soak.record import Record
from benchmarks.soak.scenario import Scenario
from benchmarks.soak.user import User, gateway_session
from sandlot_core.resources.objects import SANDBOX_LABEL, labels_of, name_of

_CLEAN_UP_SECONDS = 120


async def soak(plan: Plan) -> Record:
    await refuse_any_other_cluster()
    record, prefix = Record(plan.operations), f"soak-{secrets.token_hex(3)}-"
    seconds = 150 + 75 * len(plan.rounds) + plan.operations / 2
    async with Kube.connect() as kube:
        work = asyncio.create_task(_work(plan, prefix, kube, record))

        def stop(why: str) -> None:
            if not work.cancelling() and work.cancel():
                record.mishaps.append(why)

        loop = asyncio.get_running_loop()
        loop.call_later(seconds, stop, f"The soak reached its deadline of {seconds:g} seconds.")
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, stop, f"The soak was stopped by {number.name}.")
        await asyncio.wait([work])
        if not work.cancelled() and (error := work.exception()):
            record.mishaps.extend(_describe(error))
        try:
            await asyncio.wait_for(_clean_up(kube, prefix), _CLEAN_UP_SECONDS)
        except (TimeoutError, GrowthError, aiohttp.ClientError) as failure:
            record.mishaps.append(f"The clean-up failed, so look for objects named {prefix}*: {failure!r}")
    return record


async def _work(plan: Plan, prefix: str, kube: Kube, record: Record) -> None:
    plane, outages = ControlPlane(kube), Outages()
    await plane.wait_until_ready(drained=True)
    before = await inventory(kube)
    async with counting(record.nonces) as counter, gateway_session() as http:
        user = User(prefix, http, counter, outages, record)
        faults = Faults(kube, outages, record.strikes, short=plan.short)
        await Scenario(plan, prefix, user, counter, faults, plane, record).play()
        record.left_over = await left_over(kube, before)


async def _clean_up(kube: Kube, prefix: str) -> None:
    """Straight through the API server, which may not be back yet."""

    async def is_clear() -> bool:
        try:
            paths = [
                f"{path}/{name}"
                for path in (EXECUTIONS, SANDBOXES, EVENTS)
                for name in await kube.names(path)
                if name.startswith(prefix)
            ]
            for pod in (await kube.get(PODS))["items"]:
                if labels_of(pod).get(SANDBOX_LABEL, "").startswith(prefix):
                    paths.append(f"{PODS}/{name_of(pod)}")
            await for_each(paths, kube.delete)
        except (GrowthError, aiohttp.ClientError, ExceptionGroup):
            return False
        return not paths

    await until("the soak's objects to go", is_clear, _CLEAN_UP_SECONDS, pause=0.5)
    await ControlPlane(kube).wait_until_ready(drained=False)


def _describe(error: BaseException) -> Iterator[str]:
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _describe(each)
    else:
        yield f"The soak could not go on: {error if isinstance(error, GrowthError) else repr(error)}"
