"""AIO's `shell` group: commands in a session, with both streams as one."""

import math
import time
from contextlib import suppress
from datetime import datetime
from functools import partial

from fastapi import Request

from sandlot.errors import FileError, NotFoundError
from sandlot.models.fields import Argument, Label
from sandlot.models.processes import MAX_WAIT_SECONDS, OutputRequest, ProcessInfo
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import end_session
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio import commands
from sandlot_gateway.compat.aio.envelope import Body, Path, Reply, Seconds, group, reply
from sandlot_gateway.server import routing
from sandlot_gateway.services import processes

router = group("shell")
_SHOWN_CHARACTERS = 30_000
_STATUSES = {"running": "running", "ok": "completed", "error": "completed", "timeout": "hard_timeout"}


class Create(Body):
    id: Label | None = None
    exec_dir: Path | None = None
    preserve_symlinks: bool = True


class Exec(Create):
    command: Argument
    async_mode: bool = False
    strict: bool = False
    truncate: bool = True
    timeout: Seconds | None = None
    no_change_timeout: Seconds = 120
    hard_timeout: Seconds | None = None


class Named(Body):
    id: Label


class Wait(Named):
    seconds: Seconds | None = None
    max_wait_seconds: Seconds = 30


class Write(Named):
    input: str
    press_enter: bool = False


@router.post("/exec")
async def run(body: Exec, request: Request, link: Linked) -> Reply:
    session = body.id or commands.spare_name()
    start = partial(commands.start, link, session, body.command, timeout=body.hard_timeout, merged=True)
    try:
        process = await start(body.exec_dir)
    except FileError:
        if body.strict:
            raise
        process = await start(None)
    stalled = not body.async_mode and await routing.while_connected(request.receive, _stalls(link, process.id, body))
    view = await _view(link, session, process.id, body.command, _SHOWN_CHARACTERS * body.truncate)
    return reply(view | {"status": "no_change_timeout"} if stalled and view["status"] == "running" else view)


@router.post("/view")
async def view(body: Named, link: Linked) -> Reply:
    shell = await commands.find(link, body.id)
    if not shell.commands:
        return reply({"session_id": body.id, "status": "completed", "output": "", "console": []})
    return reply(await _view(link, body.id, shell.latest().id, commands.text_of(shell.latest())))


@router.post("/wait")
async def wait(body: Wait, request: Request, link: Linked) -> Reply:
    latest = (await commands.find(link, body.id)).latest()
    waiting = processes.wait(link, latest.id, body.max_wait_seconds if body.seconds is None else body.seconds)
    return reply({"status": _status(await routing.while_connected(request.receive, waiting))})


@router.post("/write")
async def write(body: Write, link: Linked) -> Reply:
    latest = (await commands.find(link, body.id)).latest()
    if body.input == "\x03":
        await processes.signal(link, latest.id, "SIGINT")
    else:
        await processes.write_stdin(link, latest.id, (body.input + "\n" * body.press_enter).encode())
    return reply({"status": _status(await processes.wait(link, latest.id))})


@router.post("/kill")
async def kill(body: Named, link: Linked) -> Reply:
    shell = await commands.find(link, body.id)
    for process in shell.running:
        await processes.cancel(link, process.id)
    ended = await processes.wait(link, shell.latest().id, MAX_WAIT_SECONDS)
    return reply({"status": _status(ended), "exit_code": ended.exit_code, "returncode": ended.exit_code})


@router.post("/sessions/create")
async def create_session(body: Create, link: Linked) -> Reply:
    shell = await commands.create(link, body.id, body.exec_dir)
    return reply({"session_id": shell.name, "working_dir": shell.cwd})


@router.get("/sessions")
async def list_sessions(link: Linked) -> Reply:
    return reply({"sessions": {shell.name: _describe(shell) for shell in await commands.shells(link)}})


@router.delete("/sessions")
async def end_sessions(link: Linked) -> Reply:
    for shell in await commands.shells(link):
        with suppress(NotFoundError):
            await end_session(link, shell.name, "shell")
    return reply()


@router.delete("/sessions/{session}")
async def end_one_session(session: Label, link: Linked) -> Reply:
    await end_session(link, session, "shell")
    return reply()


async def _stalls(link: Link, run_id: str, body: Exec) -> bool:
    """Wait for its end or for `timeout`. Return true if it stays silent for too long before either."""
    deadline = time.monotonic() + (math.inf if body.timeout is None else body.timeout)
    quiet_seconds = body.no_change_timeout or math.inf
    written, changed = 0, time.monotonic()
    while (left := min(deadline, changed + quiet_seconds) - time.monotonic()) > 0:
        last_byte = OutputRequest(stdout_offset=-1, wait=min(left, 1), until_end=True, encoding="base64")
        seen = await processes.output(link, run_id, last_byte)
        if not seen.process.running:
            return False
        if seen.stdout_offset != written:
            written, changed = seen.stdout_offset, time.monotonic()
    return changed + quiet_seconds < deadline


async def _view(link: Link, session: str, run_id: str, command: str, limit: int = 0) -> Reply:
    seen = await commands.all_output(link, run_id)
    output = commands.shortened((seen.stdout + seen.stderr).rstrip("\n"), limit)
    return {
        "session_id": session,
        "command": command,
        "status": _status(seen.process),
        "output": output,
        "console": [{"ps1": "$ ", "command": command, "output": output}],
        "exit_code": seen.process.exit_code,
    }


def _status(process: ProcessInfo) -> str:
    return _STATUSES.get(process.status, "terminated")


def _describe(shell: commands.Shell) -> Reply:
    facts = shell.describe()
    age = time.time() - datetime.fromisoformat(facts["created_at"]).timestamp()
    return facts | {"age_seconds": int(age), "status": "running" if shell.running else "completed"}
