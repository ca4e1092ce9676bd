"""AIO's `bash` group: commands in a session, with each stream read from an offset."""

import shlex
from typing import Annotated

from fastapi import Request
from pydantic import Field

from sandlot.models.fields import MAX_TIMEOUT_SECONDS, Argument, Label
from sandlot.models.processes import DEFAULT_KEPT_BYTES, MAX_WAIT_SECONDS, OutputRequest, ProcessInfo, ProcessOutput
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import end_session
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio import commands
from sandlot_gateway.compat.aio.envelope import Body, Count, Path, Reply, Seconds, group, reply
from sandlot_gateway.server import routing
from sandlot_gateway.services import processes

router = group("bash")
_STATUSES = {"running": "running", "ok": "completed", "error": "completed", "timeout": "timed_out"}
_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Create(Body):
    session_id: Label | None = None
    exec_dir: Path | None = None
    snapshot_path: Path | None = None


class Exec(Body):
    command: Argument
    session_id: Label | None = None
    exec_dir: Path | None = None
    env: dict[_Variable, Argument | None] = Field(default_factory=dict)
    async_mode: bool = False
    timeout: Seconds = MAX_TIMEOUT_SECONDS
    hard_timeout: Seconds | None = None
    max_output_length: Count = 50_000


class Aimed(Body):
    session_id: Label
    command_id: Label | None = None

    async def run_id(self, link: Link) -> str:
        return self.command_id or (await commands.find(link, self.session_id)).latest().id


class Read(Aimed):
    offset: Count = 0
    stderr_offset: Count = 0
    wait: bool = False
    wait_timeout: Seconds = MAX_WAIT_SECONDS


class Write(Aimed):
    input: str


class Kill(Body):
    session_id: Label
    signal: str = "SIGTERM"


@router.post("/exec")
async def run(body: Exec, request: Request, link: Linked) -> Reply:
    session = body.session_id or commands.spare_name()
    env = {name: value for name, value in body.env.items() if value is not None}
    process = await commands.start(link, session, body.command, body.exec_dir, body.hard_timeout, env=env)
    if body.async_mode:
        return reply(
            {"session_id": session, **_command(process), "command": body.command, "offset": 0, "stderr_offset": 0}
        )
    await routing.while_connected(request.receive, processes.wait(link, process.id, body.timeout))
    seen = await commands.all_output(link, process.id)
    streams = _streams(seen, body.max_output_length)
    return reply({"session_id": session, **_command(seen.process), "command": body.command, **streams})


@router.post("/output")
async def read(body: Read, link: Linked) -> Reply:
    request = OutputRequest(
        stdout_offset=body.offset,
        stderr_offset=body.stderr_offset,
        wait=min(body.wait_timeout, MAX_WAIT_SECONDS) * body.wait,
        limit=DEFAULT_KEPT_BYTES,
    )
    seen = await processes.output(link, await body.run_id(link), request)
    return reply({"session_id": body.session_id, "command": _command(seen.process), **_streams(seen)})


@router.post("/write")
async def write(body: Write, link: Linked) -> Reply:
    await processes.write_stdin(link, await body.run_id(link), body.input.encode())
    return reply()


@router.post("/kill")
async def kill(body: Kill, link: Linked) -> Reply:
    for process in (await commands.find(link, body.session_id)).running:
        await processes.signal(link, process.id, body.signal)
    return reply()


@router.get("/sessions")
async def list_sessions(link: Linked) -> Reply:
    return reply([_describe(shell) for shell in await commands.shells(link)])


@router.post("/sessions/create")
async def create_session(body: Create, link: Linked) -> Reply:
    script = f"source {shlex.quote(body.snapshot_path)}" if body.snapshot_path else ":"
    return reply(_describe(await commands.create(link, body.session_id, body.exec_dir, script)))


@router.post("/sessions/{session}/close")
async def close_session(session: Label, link: Linked) -> Reply:
    await end_session(link, session, "shell")
    return reply()


def _command(process: ProcessInfo) -> Reply:
    status = _STATUSES.get(process.status, "killed")
    return {"command_id": process.id, "command": process.command, "status": status, "exit_code": process.exit_code}


def _streams(seen: ProcessOutput, limit: int = 0) -> Reply:
    return {
        "stdout": commands.shortened(seen.stdout, limit),
        "stderr": commands.shortened(seen.stderr, limit),
        "offset": seen.stdout_offset,
        "stderr_offset": seen.stderr_offset,
    }


def _describe(shell: commands.Shell) -> Reply:
    return {"session_id": shell.name, "status": "ready", "command_count": len(shell.commands), **shell.describe()}
