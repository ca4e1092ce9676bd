"""Many creates at once. Both contestants start with their connections open."""

import asyncio
import time

import aiohttp

from benchmarks.api import Json, path
from benchmarks.contestants import bare_writes
from benchmarks.figures import FLOOR, SANDLOT, Figure
from benchmarks.trial import Trial, factors
from sandlot import AsyncSandbox

_BARE = "their bare API writes"
# With the usual requests, the scheduler finds no room on two cores for the full pool. The limits stay.
_REQUESTS = {"cpu": "20m", "memory": "64Mi"}


def measure(trial: Trial) -> list[Figure]:
    environment, count = trial.environment, trial.size(30, 2)
    like = environment.record_of(environment.box)

    def sandlot() -> float:
        with environment.template(warm=count, maxWarm=None, **trial.size({"requests": _REQUESTS}, {})) as template:
            environment.wait_for_pool(template)
            # A pod is Running long before its guest has started, when this many start together.
            trial.settle(patience=60)
            return asyncio.run(_create_all(trial, template, count))

    def bare() -> float:
        with bare_writes.unclaimed(environment.pods, count) as pods:
            trial.settle()
            return asyncio.run(_write_all(trial, pods, like))

    def floor() -> float:
        with bare_writes.running(environment.pods, count, _REQUESTS) as records:
            trial.settle(patience=60)
            return asyncio.run(_write_all(trial, records(), like))

    times = trial.take_turns({SANDLOT: sandlot, _BARE: bare, **trial.size({FLOOR: floor}, {})}, rounds=3)
    figure = Figure(f"{count} creates at once, on a pool of {count}, until all are answered", times)
    figure.time_within(_BARE, 2)
    return [figure.time_within(_BARE, None, FLOOR) if FLOOR in times else figure]


async def _create_all(trial: Trial, template: str, count: int) -> float:
    url, key = trial.environment.gateway.url, trial.environment.gateway.api_key
    await asyncio.gather(
        *(AsyncSandbox.connect(trial.environment.box.name, url=url, api_key=key) for _ in range(count))
    )
    began = time.perf_counter()
    creates = (AsyncSandbox.create(template, url=url, api_key=key) for _ in range(count))
    outcomes = await asyncio.gather(*creates, return_exceptions=True)
    seconds = time.perf_counter() - began
    boxes = [outcome for outcome in outcomes if isinstance(outcome, AsyncSandbox)]
    try:
        # The clock has stopped, and a refill would only be more pods to wait for.
        trial.environment.api.delete(path(trial.environment.api.namespace, "sandboxtemplates", template))
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        trial.check(sum(bool(box.info.warm_start) for box in boxes), count, "The number of warm starts")
        await asyncio.gather(*(_check_own_machine(trial, box) for box in boxes))
    finally:
        await asyncio.gather(*(box.delete() for box in boxes))
    return seconds


async def _check_own_machine(trial: Trial, box: AsyncSandbox) -> None:
    """The file can be made only once, so two sandboxes that shared a pod would show."""
    a, b = factors()
    result = await box.python(f"open('claimed', 'x').close(); print({a} * {b})")
    trial.check(result.stdout, f"{a * b}\n")


async def _write_all(trial: Trial, pods: list[Json], like: Json) -> float:
    api = trial.environment.api
    async with aiohttp.ClientSession(api.url, headers=api.headers, connector=aiohttp.TCPConnector(ssl=api.tls)) as http:
        await bare_writes.open_connections(http, len(pods))
        began = time.perf_counter()
        written = await asyncio.gather(*(bare_writes.claim(http, pod, like) for pod in pods))
        seconds = time.perf_counter() - began
    for sandbox in written:
        trial.check(sandbox["status"], like["status"])
    return seconds
