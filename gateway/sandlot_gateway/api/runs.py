"""Run commands and Python, and attach to, feed, signal or cancel a run."""

import re
import uuid
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Path, Query, Request, Response

from sandlot.errors import InvalidRequestError
from sandlot.models import fields
from sandlot.models.processes import SessionKind
from sandlot.models.results import Result
from sandlot.models.work import Encoding, ExecRequest, PythonRequest, RunRequest, Work
from sandlot_core.guests.remote_run import RemoteRun, end_session
from sandlot_core.resources.stored_results import dump
from sandlot_gateway.api.parameters import BYTES, Linked, StartWait
from sandlot_gateway.auth.context import Caller, tenant_of
from sandlot_gateway.server import routing
from sandlot_gateway.server.run_replies import NDJSON, SlowReply, StreamedReply
from sandlot_gateway.services import processes

router = routing.router("/api/v1", "Runs", routing.RunRoute)
RunId = Annotated[
    str, Path(max_length=255, description="The Result's id, which is the Idempotency-Key if one was given.")
]
ReadWait = Annotated[
    float | None,
    Query(gt=0, le=2 * fields.MAX_TIMEOUT_SECONDS, description="Seconds that the run may take to read it."),
]
_OFFSETS = {"stdout": "stdoutOffset", "stderr": "stderrOffset"}
_OFFSET = {"in": "query", "description": "In a stream, bytes to skip.", "schema": {"type": "integer", "minimum": 0}}
_STREAMS: dict[str, Any] = {
    "response_model": Result,
    "responses": {200: {"content": {NDJSON: {}}}},
    "openapi_extra": {"parameters": [{"name": name, **_OFFSET} for name in _OFFSETS.values()]},
}


class SignalRequest(fields.Request):
    signal: str
    """Its name, such as SIGINT."""


@dataclass(frozen=True)
class _Delivery:
    offsets: dict[str, int] | None

    def reply(self, run: RemoteRun, encoding: Encoding) -> Response:
        async def whole() -> bytes:
            return await dump(await run.result(), encoding)

        return StreamedReply(run, encoding, self.offsets) if self.offsets else SlowReply(whole, run.started)

    @classmethod
    def asked(cls, request: Request) -> "_Delivery":
        given = {stream: request.query_params.get(name, "0") for stream, name in _OFFSETS.items()}
        for stream, offset in given.items():
            if not re.fullmatch("[0-9]{1,18}", offset):
                raise InvalidRequestError(f"{_OFFSETS[stream]}: must be a whole number of bytes, 0 or more")
        is_streamed = NDJSON in request.headers.get("accept", "")
        return cls({stream: int(offset) for stream, offset in given.items()} if is_streamed else None)


async def _start(request: Request, name: str, body: ExecRequest | PythonRequest, key: str | None) -> Response:
    """This does without FastAPI's dependencies, which would be a third of the gateway's work on a call."""
    delivery = _Delivery.asked(request)
    link = await (await tenant_of(request)).sandboxes.link(name)
    work = Work.of(routing.with_input(request, body))
    return delivery.reply(RemoteRun(link, key or uuid.uuid4().hex, work), body.encoding)


@router.post("/sandboxes/{name}/exec", **_STREAMS)
async def run_command(name: str, body: ExecRequest, request: Request, key: routing.IdempotencyKey = None) -> Response:
    """With `Accept: application/x-ndjson`, output comes as it is written."""
    return await _start(request, name, body, key)


@router.post("/sandboxes/{name}/python", **_STREAMS)
async def run_python(name: str, body: PythonRequest, request: Request, key: routing.IdempotencyKey = None) -> Response:
    """With `Accept: application/x-ndjson`, output comes as it is written."""
    return await _start(request, name, body, key)


@router.delete("/sandboxes/{name}/sessions/{session}", status_code=204)
async def delete_session(session: fields.Label, link: Linked, kind: SessionKind | None = None) -> None:
    """Cancels its runs, and ends the processes under it. With no `kind`, both the shell's and Python's of that name."""
    await end_session(link, session, kind)


@router.post("/run", response_model=Result)
async def run_in_fresh_sandbox(
    body: RunRequest,
    request: Request,
    caller: Caller,
    wait: StartWait = None,
    key: routing.IdempotencyKey = None,
) -> Response:
    runs, run = caller.isolated_runs(wait), routing.with_input(request, body)

    async def whole() -> bytes:
        return await dump(await runs.one(run, key))

    return SlowReply(whole, runs.started)


@router.get("/sandboxes/{name}/runs/{run_id}", **_STREAMS)
async def attach_to_run(run_id: RunId, link: Linked, request: Request, encoding: Encoding = "utf-8") -> Response:
    """Waits for it to end."""
    return _Delivery.asked(request).reply(RemoteRun(link, run_id), encoding)


@router.post("/sandboxes/{name}/runs/{run_id}/cancel", status_code=204)
async def cancel_run(run_id: RunId, link: Linked) -> None:
    """Ends it and every process that it started. A run that has not arrived yet will never start."""
    await processes.cancel(link, run_id)


@router.post("/sandboxes/{name}/runs/{run_id}/signal", status_code=204)
async def signal_run(run_id: RunId, body: SignalRequest, link: Linked) -> None:
    await processes.signal(link, run_id, body.signal)


@router.post("/sandboxes/{name}/runs/{run_id}/stdin", status_code=204, openapi_extra={"requestBody": BYTES})
async def feed_run(run_id: RunId, request: Request, link: Linked, close: bool = False, wait: ReadWait = None) -> None:
    """For a run that was started with `keepStdinOpen`."""
    await processes.write_stdin(link, run_id, request.stream(), close=close, wait=wait)
