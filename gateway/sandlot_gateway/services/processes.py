"""Background processes and sessions, as operations for the API, MCP and the compatibility layers to share.

A background process is a run that keeps its latest output, so all but `start` work on any run's id.
"""

import asyncio
import codecs
import shlex
import time
import uuid
from collections.abc import AsyncIterable, Mapping
from signal import Signals

from sandlot.errors import ConflictError, InvalidRequestError
from sandlot.models.processes import (
    MAX_WAIT_SECONDS,
    OutputRequest,
    ProcessInfo,
    ProcessOutput,
    SessionInfo,
    StartRequest,
)
from sandlot.models.work import Encoding, Work
from sandlot_core.guests import outcomes
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import fingerprint_of, spec_of
from sandlot_core.resources.objects import timestamp
from sandlot_core.resources.stored_results import encode
from sandlot_gateway.services.files import in_chunks
from sandlot_protocol.messages.runs import (
    CancelRun,
    ListProcesses,
    ListSessions,
    ProcessState,
    ReadOutput,
    SignalRun,
    StartProcess,
    StreamPart,
    WriteStdin,
)

FOREVER_SECONDS = 10 * 365 * 86_400
_PROCESSES_PER_TURN = 256


def _info(link: Link, process: ProcessState) -> ProcessInfo:
    return ProcessInfo(
        id=process.id,
        pid=process.pid,
        command=process.command,
        session=process.session,
        started_at=timestamp(process.began) if process.began else None,
        running=not process.outcome,
        result=process.outcome and outcomes.ended(process.id, process.outcome, None, process.timeout, link.limits),
    )


def _text(part: StreamPart, encoding: Encoding, running: bool) -> tuple[str, int]:
    """A character that is not whole yet is left for the next read."""
    if encoding != "utf-8":
        return encode(part.data, encoding), part.end
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(part.data, final=not (running or part.more))
    return text, part.end - len(decoder.getstate()[0])


async def start(link: Link, request: StartRequest, run_id: str | None = None) -> ProcessInfo:
    """The same `run_id` again gives the same process."""
    spec = spec_of(Work.of(request))
    spec.background, spec.timeout = True, request.timeout_seconds or FOREVER_SECONDS
    query = StartProcess(id=run_id or uuid.uuid4().hex, start=spec, fingerprint=fingerprint_of(spec))
    return _info(link, await link.fetch(query))


async def list_processes(link: Link) -> list[ProcessInfo]:
    found = []
    for process in (await link.fetch(ListProcesses())).items:
        found.append(_info(link, process))
        if not len(found) % _PROCESSES_PER_TURN:
            await asyncio.sleep(0)
    return found


async def output(link: Link, run_id: str, request: OutputRequest | None = None) -> ProcessOutput:
    request = request or OutputRequest()
    deadline = time.monotonic() + request.wait
    query = ReadOutput(
        id=run_id,
        stdout=request.stdout_offset,
        stderr=request.stderr_offset,
        limit=request.limit,
        wait=request.wait,
        until_end=request.until_end,
    )
    reply = await link.fetch(query)
    process = _info(link, reply.process)
    if request.until_end and process.running:
        # Callers ask again until it ends, so a guest that did not wait would keep them spinning.
        await asyncio.sleep(deadline - time.monotonic())
    stdout, stdout_offset = _text(reply.stdout, request.encoding, process.running)
    stderr, stderr_offset = _text(reply.stderr, request.encoding, process.running)
    return ProcessOutput(
        process=process,
        stdout=stdout,
        stderr=stderr,
        stdout_offset=stdout_offset,
        stderr_offset=stderr_offset,
        truncated=reply.stdout.gap or reply.stderr.gap,
        more=reply.stdout.more or reply.stderr.more,
    )


async def wait(link: Link, run_id: str, seconds: float = 0) -> ProcessInfo:
    """Its state once it has ended, or after that long."""
    deadline = time.monotonic() + seconds
    while True:
        left = max(0, deadline - time.monotonic())
        request = OutputRequest(wait=min(left, MAX_WAIT_SECONDS), until_end=True, limit=4)
        process = (await output(link, run_id, request)).process
        if not process.running or left <= MAX_WAIT_SECONDS:
            return process


async def write_stdin(
    link: Link, run_id: str, data: bytes | AsyncIterable[bytes], *, close: bool = False, wait: float | None = None
) -> None:
    """The run has `wait` seconds to read it all. With none, it may pause only as long as a guest may be silent."""
    request = WriteStdin(id=run_id, close=close)
    try:
        async with asyncio.timeout(wait), link.guard():
            await link.guest.upload(request, in_chunks(data), is_slow=wait is not None)
    except TimeoutError:
        message = f"The run did not read this input within {wait:g} s. It may have read a part."
        raise ConflictError(message, code="stdin_not_read") from None


async def signal(link: Link, run_id: str, name: str) -> None:
    """To its process group. `name` is such as SIGINT."""
    if name not in Signals.__members__:
        raise InvalidRequestError("signal: give a signal's name, such as SIGINT")
    await link.ask(SignalRun(id=run_id, signal=name))


async def cancel(link: Link, run_id: str) -> None:
    """End it and every process that it started. A run that has not arrived yet will never start."""
    await link.ask(CancelRun(id=run_id))


def with_variables(script: str, env: Mapping[str, str]) -> str:
    """A script that has these variables for itself alone. A shell session would keep a run's own `env`."""
    if odd := next((name for name in env if not (name.isascii() and name.isidentifier())), None):
        raise InvalidRequestError(f'bash cannot have a variable named "{odd[:40]}".')
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in env.items())
    return f"{assignments} eval {shlex.quote(script)}" if env else script


async def list_sessions(link: Link) -> list[SessionInfo]:
    reply = await link.fetch(ListSessions())
    return [
        SessionInfo(name=each.name, kind=each.kind, busy=each.busy, cwd=each.cwd, venv=each.venv)
        for each in reply.items
    ]
