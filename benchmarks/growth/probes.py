"""What a client sees through the gateway: claims, calls and lists. Every answer is checked."""

import asyncio
import os
import time
from collections import Counter

import aiohttp

from benchmarks.growth.checks import GrowthError, expect, summary, until
from benchmarks.growth.kube import PODS, SANDBOXES, TEMPLATES, Json, Kube
from benchmarks.growth.nodes import Nodes
from benchmarks.growth.plan import Plan
from benchmarks.growth.processes import wait_for_quiet
from benchmarks.growth.run_resources import RunResources
from sandlot import AsyncSandbox

# So that each sample finds the work that the last one set off already done.
_AFTER_A_CLAIM_SECONDS = 0.45
_AFTER_A_CALL_SECONDS = 0.01


async def ask(box: AsyncSandbox, number: int, session: str | None = None) -> None:
    answer = await box.python("result = n * n", input={"n": number}, session=session)
    expect(f"The answer of {box.name}", (answer.result, answer.error), (number * number, None))


async def claims_and_calls(kube: Kube, own: RunResources, nodes: Nodes, plan: Plan) -> Json:
    """On a new pool of real gVisor pods, which is gone afterwards."""
    template = f"{own.prefix}real"

    async def pool_is_full() -> bool:
        return bool((await kube.get(f"{TEMPLATES}/{template}")).get("status", {}).get("ready") == plan.claims)

    async def pods_are_gone() -> bool:
        return not await kube.names(PODS, labelSelector=f"sandlot.dev/template={template}")

    await own.copy_template(template, warm=plan.claims)
    await until("the pool to fill", pool_is_full, pause=0.25)
    # Pods that start to refill the pool would take the cores, and hide what the control plane's share is.
    await nodes.open_only("none")
    busy = None if plan.answers_only else await wait_for_quiet()
    ready, answered = [], []
    for number in range(plan.claims):
        began = time.perf_counter()
        box = await AsyncSandbox.create(template, name=f"{template}-{number}")
        ready.append(time.perf_counter() - began)
        await ask(box, number)
        answered.append(time.perf_counter() - began)
        expect(f"The warm start of {box.name}", box.info.warm_start, True)
        await asyncio.sleep(_AFTER_A_CLAIM_SECONDS)
    calls = await _calls(box, plan)
    for path in (TEMPLATES, SANDBOXES):
        await own.remove(path, template)
    await until("the pool's pods to stop", pods_are_gone, pause=0.25)
    await nodes.open_only("real")
    return {"claim": summary(ready), "first_answer": summary(answered), "call": summary(calls), "busy_cores": busy}


async def _calls(box: AsyncSandbox, plan: Plan) -> list[float]:
    """In a session, where the gateway's share of the time is greatest."""
    await ask(box, 0, "growth")
    if not plan.answers_only:
        await wait_for_quiet()
    seconds = []
    for number in range(plan.calls):
        began = time.perf_counter()
        await ask(box, number, "growth")
        seconds.append(time.perf_counter() - began)
        await asyncio.sleep(_AFTER_A_CALL_SECONDS)
    return seconds


async def walk(plural: str, limit: int, names: list[str], phase: str) -> Json:
    """Read every page of a list, which must show each of `names` once, in that phase."""
    url = f"{os.environ['SANDLOT_URL']}/api/v1/{plural}"
    headers = {"Authorization": f"Bearer {os.environ['SANDLOT_API_KEY']}"}
    seen: Counter[tuple[str, str]] = Counter()
    seconds: list[float] = []
    after: str | None = ""
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
        while after is not None:
            began = time.perf_counter()
            async with session.get(url, params={"after": after, "limit": limit}) as response:
                await response.read()
                seconds.append(time.perf_counter() - began)
                page = await response.json()
            seen.update((item["name"], item["phase"]) for item in page["items"])
            if len(page["items"]) > limit or max(seen.values(), default=0) > 1:
                raise GrowthError(f'The page of {plural} after "{after}" repeats one, or holds more than {limit}.')
            after = page.get("next")
    expect(f"What is not listed as {phase} in {plural}", [name for name in names if (name, phase) not in seen], [])
    return {"listed": len(seen), "pages": len(seconds), "limit": limit, **summary(seconds)}
