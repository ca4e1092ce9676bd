"""envd's Process service. A process is a program in the guest, so every replica finds it by its pid."""

import base64
import signal
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response

from sandlot.errors import InvalidRequestError, SandlotError
from sandlot_core import audit
from sandlot_core.guests import outcomes
from sandlot_core.guests.link import Link
from sandlot_core.guests.programs import OnOutput, follow
from sandlot_gateway.compat.e2b import envelopes
from sandlot_gateway.compat.e2b.connect import Emit, Message, Stream, StreamRoute, TimeoutMs, messages_in
from sandlot_gateway.compat.e2b.cwd import refusing_bad_cwd
from sandlot_gateway.compat.e2b.errors import DeadlineError
from sandlot_gateway.compat.e2b.process_bodies import Input, InputEvent, Selection, SendInput, SendSignal, Start, Update
from sandlot_gateway.compat.e2b.target import Opened, RpcAccount
from sandlot_gateway.server import routing
from sandlot_gateway.services import processes, programs
from sandlot_protocol.messages.programs import FollowProgram, ProgramSpec, ProgramState, StartProgram

_PREFIX = "/e2b/process.Process"
_KEEP_ALIVE: Message = {"event": {"keepalive": {}}}

_streams = routing.router(_PREFIX, "E2B", StreamRoute)
_calls = routing.router(_PREFIX, "E2B")


@_streams.post("/Start")
async def e2b_start_process(body: Start, target: Opened, user: RpcAccount, timeout_ms: TimeoutMs = None) -> Stream:
    config = body.process
    request = programs.start_request(
        ProgramSpec(command=[config.cmd, *config.args], env=config.envs, cwd=config.cwd or None),
        user=user,
        timeout=timeout_ms and timeout_ms / 1000,
        stdin=body.stdin,
        terminal=body.pty.terminal_size() if body.pty else None,
    )

    async def start(emit: Emit) -> None:
        with refusing_bad_cwd():
            await _Events(target.link, emit).follow(request)

    return Stream(start, _KEEP_ALIVE, timeout_ms)


@_streams.post("/Connect")
async def e2b_connect_to_process(body: Selection, target: Opened, timeout_ms: TimeoutMs = None) -> Stream:
    request = FollowProgram(pid=body.process.pid)
    return Stream(lambda emit: _Events(target.link, emit).follow(request), _KEEP_ALIVE, timeout_ms)


@_calls.post("/List")
async def e2b_list_processes(target: Opened) -> dict[str, Any]:
    listed = await programs.list_programs(target.link)
    return {"processes": [{"pid": program.pid, "config": _config(program.spec)} for program in listed]}


@_calls.post("/SendInput")
async def e2b_send_input(body: SendInput, target: Opened, request: Request) -> dict[str, Any]:
    program = await programs.find(target.link, body.process.pid)
    await routing.while_connected(request.receive, _feed(target.link, program, _data_for(program, body.input)))
    return {}


@_calls.post("/StreamInput")
async def e2b_stream_input(target: Opened, request: Request) -> Response:
    async def pass_on(body: AsyncIterator[bytes]) -> None:
        events = messages_in(request, body, InputEvent)
        if not (first := await anext(events, None)) or not first.start:
            raise InvalidRequestError("The stream's first message must be `start`.")
        program = await programs.find(target.link, first.start.process.pid)
        await _feed(target.link, program, _streamed_data(program, events))

    await routing.with_body_while_connected(request, pass_on)
    return Response(envelopes.wrap({}) + envelopes.last({}), media_type=envelopes.MEDIA_TYPE)


@_calls.post("/CloseStdin")
async def e2b_close_stdin(body: Selection, target: Opened) -> dict[str, Any]:
    program = await programs.find(target.link, body.process.pid)
    if program.has_terminal:
        raise InvalidRequestError(f"Process {program.pid} has a terminal, which has no stdin to close. Send it Ctrl-D.")
    await processes.write_stdin(target.link, program.id, b"", close=True)
    return {}


@_calls.post("/SendSignal")
async def e2b_send_signal(body: SendSignal, target: Opened) -> dict[str, Any]:
    if body.signal == "SIGNAL_SIGKILL":
        await programs.kill(target.link, body.process.pid)
    else:
        await processes.signal(target.link, (await programs.find(target.link, body.process.pid)).id, "SIGTERM")
    return {}


@_calls.post("/Update")
async def e2b_update_process(body: Update, target: Opened) -> dict[str, Any]:
    if body.pty:
        await programs.resize(target.link, body.process.pid, body.pty.terminal_size())
    return {}


router = APIRouter()
router.include_router(_streams)
router.include_router(_calls)


class _Events:
    """Tells of one program, from its `start` to its `end`."""

    def __init__(self, link: Link, emit: Emit) -> None:
        self._link = link
        self._emit = emit
        self._has_terminal = False

    async def follow(self, request: StartProgram | FollowProgram) -> None:
        outcome = await follow(self._link, request, self._start)
        result = outcomes.ended("", outcome, None, 0, self._link.limits)
        audit.note(run=result.status)
        if outcome.cause == "timeout":
            raise DeadlineError("The process ran past its timeout, and was killed.")
        code = outcome.exit if outcome.exit is not None and abs(outcome.exit) < 256 else 255
        end: Message = {"exitCode": max(code, -1), "exited": code >= 0, "status": _status(code)}
        if code:
            end["error"] = end["status"]
        if code and result.error and (outcome.cause or outcome.met_process_limit or outcome.network_refusal):
            end["error"] = result.error.message
            if not self._has_terminal:  # Python's exception shows stderr, and not `error`.
                await self._output("stderr", f"sandlot: {result.error.message}\n".encode())
        await self._emit({"event": {"end": end}})

    async def _start(self, state: ProgramState) -> OnOutput:
        self._has_terminal = state.has_terminal
        await self._emit({"event": {"start": {"pid": state.pid}}})
        return self._output

    async def _output(self, stream: str, data: bytes) -> None:
        name = "pty" if self._has_terminal else stream
        await self._emit({"event": {"data": {name: base64.b64encode(data).decode()}}})


def _status(code: int) -> str:
    if code >= 0:
        return f"exit status {code}"
    return f"signal: {(signal.strsignal(-code) or '').lower() if -code in set(signal.Signals) else -code}"


def _config(spec: ProgramSpec) -> Message:
    return {"cmd": spec.command[0], "args": spec.command[1:], "envs": spec.env} | (
        {"cwd": spec.cwd} if spec.cwd else {}
    )


def _data_for(program: ProgramState, given: Input) -> bytes:
    if (data := given.pty if program.has_terminal else given.stdin) is None:
        has, use = ("a", "pty") if program.has_terminal else ("no", "commands")
        raise InvalidRequestError(f"Process {program.pid} has {has} terminal. Send its input through `{use}`.")
    return data


async def _streamed_data(program: ProgramState, events: AsyncIterator[InputEvent]) -> AsyncIterator[bytes]:
    async for event in events:
        if event.start:
            raise InvalidRequestError("A stream of input has one `start`.")
        if event.data:
            yield _data_for(program, event.data.input)


async def _feed(link: Link, program: ProgramState, data: bytes | AsyncIterable[bytes]) -> None:
    """The program may take as long to read it as the caller stays."""
    try:
        await processes.write_stdin(link, program.id, data, wait=processes.FOREVER_SECONDS)
    except SandlotError as error:
        if error.code == "stdin_closed":
            message = f"The stdin of process {program.pid} is closed. A command takes input only with `stdin=True`."
            raise InvalidRequestError(message) from None
        raise
