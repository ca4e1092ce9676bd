"""Background processes and sessions, as operations for the API, MCP and the compatibility layers to share.

A background process is a run that keeps its latest output, so all but `start` work on any run's id.
"""

import asyncio
import codecs
import time
import uuid
from collections.abc import AsyncIterable
from signal import Signals
from typing import Annotated, Any

from pydantic import Base64Bytes, Field

from sandlot.errors import ConflictError, InvalidRequestError
from sandlot.models.fields import Model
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
from sandlot_core.guests.remote_run import start_message, start_request
from sandlot_core.resources.objects import timestamp
from sandlot_core.resources.stored_results import encode
from sandlot_gateway.services.workspace import in_chunks
from sandlot_protocol.framing import WireError

_FOREVER_SECONDS = 10 * 365 * 86_400
_PROCESSES_PER_TURN = 256
_Whole = Annotated[int, Field(ge=0, lt=2**63)]


class _Process(Model):
    id: str
    pid: _Whole | None
    command: str = ""
    session: str | None = None
    began: Annotated[float, Field(ge=0, le=2**33)] | None = None
    timeout: float
    outcome: dict[str, Any] | None

    def info(self, link: Link) -> ProcessInfo:
        try:
            result = outcomes.ended(self.id, self.outcome, None, self.timeout, link.limits) if self.outcome else None
        except WireError:
            raise link.malformed() from None
        return ProcessInfo(
            id=self.id,
            pid=self.pid,
            command=self.command,
            session=self.session,
            started_at=timestamp(self.began) if self.began else None,
            running=not result,
            result=result,
        )


class _Processes(Model):
    items: Annotated[list[_Process], Field(max_length=40_000, fail_fast=True)]


class _Sessions(Model):
    items: Annotated[list[SessionInfo], Field(max_length=256, fail_fast=True)]


class _Piece(Model):
    data: Base64Bytes
    end: _Whole
    gap: bool
    more: bool

    def text(self, encoding: Encoding, running: bool) -> tuple[str, int]:
        """A character that is not whole yet is left for the next read."""
        if encoding != "utf-8":
            return encode(self.data, encoding), self.end
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(self.data, final=not (running or self.more))
        return text, self.end - len(decoder.getstate()[0])


class _Output(Model):
    process: _Process
    stdout: _Piece
    stderr: _Piece


async def start(link: Link, request: StartRequest, run_id: str | None = None) -> ProcessInfo:
    """The same `run_id` again gives the same process."""
    message = start_message(Work.of(request))
    message |= {"background": True, "timeout": request.timeout_seconds or _FOREVER_SECONDS}
    order = {"op": "start", "id": run_id or uuid.uuid4().hex, **start_request(message)}
    return (await link.fetch(order, _Process)).info(link)


async def list_processes(link: Link) -> list[ProcessInfo]:
    found = []
    for process in (await link.fetch({"op": "processes"}, _Processes)).items:
        found.append(process.info(link))
        if not len(found) % _PROCESSES_PER_TURN:
            await asyncio.sleep(0)
    return found


async def output(link: Link, run_id: str, request: OutputRequest | None = None) -> ProcessOutput:
    request = request or OutputRequest()
    offsets = {"stdout": request.stdout_offset, "stderr": request.stderr_offset}
    order = {"id": run_id, "wait": request.wait, "untilEnd": request.until_end, "limit": request.limit, **offsets}
    deadline = time.monotonic() + request.wait
    reply = await link.fetch({"op": "output", **order}, _Output)
    process = reply.process.info(link)
    if request.until_end and process.running:
        # Callers ask again until it ends, so a guest that did not wait would keep them spinning.
        await asyncio.sleep(deadline - time.monotonic())
    stdout, stdout_offset = reply.stdout.text(request.encoding, process.running)
    stderr, stderr_offset = reply.stderr.text(request.encoding, process.running)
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
    order = {"op": "stdin", "id": run_id, "close": close}
    try:
        async with asyncio.timeout(wait), link.guard():
            await link.guest.upload(order, in_chunks(data), is_slow=wait is not None)
    except TimeoutError:
        message = f"The run did not read this input within {wait:g} s. It may have read a part."
        raise ConflictError(message, code="stdin_not_read") from None


async def signal(link: Link, run_id: str, name: str) -> None:
    """To its process group. `name` is such as SIGINT."""
    if name not in Signals.__members__:
        raise InvalidRequestError("signal: give a signal's name, such as SIGINT")
    await link.ask({"op": "signal", "id": run_id, "signal": name})


async def cancel(link: Link, run_id: str) -> None:
    """End it and every process that it started. A run that has not arrived yet will never start."""
    await link.ask({"op": "cancel", "id": run_id})


async def list_sessions(link: Link) -> list[SessionInfo]:
    return (await link.fetch({"op": "sessions"}, _Sessions)).items
