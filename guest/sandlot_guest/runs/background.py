"""Tell about runs without waiting for their end: what they are, and what they have written."""

from __future__ import annotations

import asyncio
import base64
from typing import Any

from sandlot_guest.runs.registry import Runs
from sandlot_guest.runs.run import Run
from sandlot_protocol.framing import Frame, Message


def describe(run_id: str, run: Run) -> Message:
    outcome = {**run.outcome.result(), "truncated": run.output.truncated} if run.outcome.done() else None
    return {**run.origin, "id": run_id, "pid": run.pid, "timeout": run.timeout, "outcome": outcome}


async def start(runs: Runs, request: Message) -> Message:
    run = runs.start(request["id"], request["fingerprint"], request["start"])
    await asyncio.sleep(0)  # In a session, it gets its process on its task's first step.
    return describe(request["id"], run)


def listing(runs: Runs) -> Message:
    return {"items": [describe(run_id, runs.get(run_id)) for run_id in runs.background]}


async def output(runs: Runs, request: Message) -> Message:
    run = runs.get(request["id"])
    offsets = {Frame.STDOUT: request["stdout"], Frame.STDERR: request["stderr"]}
    if request["wait"] and not run.outcome.done():
        news: asyncio.Future[Any] = asyncio.ensure_future(run.output.passes(offsets))
        events = [run.outcome] if request["untilEnd"] else [run.outcome, news]
        await asyncio.wait(events, timeout=request["wait"], return_when=asyncio.FIRST_COMPLETED)
        news.cancel()
    reply = {"process": describe(request["id"], run)}
    for kind, offset in offsets.items():
        data, end, skipped = run.output.read(kind, offset, request["limit"])
        more = end < run.output.written(kind)
        reply[kind.name.lower()] = {"data": base64.b64encode(data).decode(), "end": end, "gap": skipped, "more": more}
    return reply
