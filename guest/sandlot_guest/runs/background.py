"""Describe runs without waiting for their end: what they are, and what they have written."""

from __future__ import annotations

import asyncio
from typing import Any

from sandlot_guest.runs.registry import Runs
from sandlot_guest.runs.run import Run
from sandlot_protocol.framing import Frame
from sandlot_protocol.messages.runs import Processes, ProcessState, ReadOutput, RunOutput, StartProcess, StreamPart


def _describe(run_id: str, run: Run) -> ProcessState:
    outcome = run.outcome.result() if run.outcome.done() else None
    state = ProcessState(id=run_id, pid=run.pid, timeout=run.timeout, outcome=outcome)
    if run.origin:
        state.command, state.session, state.began = run.origin
    return state


async def start(runs: Runs, request: StartProcess) -> ProcessState:
    run = runs.start_or_get(request.id, request.fingerprint, request.start)
    await asyncio.sleep(0)  # In a session, it gets its process on its task's first step.
    return _describe(request.id, run)


def listing(runs: Runs) -> Processes:
    return Processes(items=[_describe(run_id, runs.get(run_id)) for run_id in runs.background])


async def output(runs: Runs, request: ReadOutput) -> RunOutput:
    run = runs.get(request.id)
    offsets = {Frame.STDOUT: request.stdout, Frame.STDERR: request.stderr}
    if request.wait and not run.outcome.done():
        more_output: asyncio.Future[Any] = asyncio.ensure_future(run.output.passes(offsets))
        events = [run.outcome] if request.until_end else [run.outcome, more_output]
        await asyncio.wait(events, timeout=request.wait, return_when=asyncio.FIRST_COMPLETED)
        more_output.cancel()

    def read(kind: Frame) -> StreamPart:
        data, end, skipped = run.output.read(kind, offsets[kind], request.limit)
        return StreamPart(data=data, end=end, gap=skipped, more=end < run.output.written(kind))

    return RunOutput(process=_describe(request.id, run), stdout=read(Frame.STDOUT), stderr=read(Frame.STDERR))
