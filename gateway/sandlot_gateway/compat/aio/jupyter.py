"""AIO's `jupyter` group: a kernel is a Python session."""

import time
import uuid
from contextlib import suppress
from typing import Annotated

from pydantic import Field

from sandlot.errors import NotFoundError
from sandlot.models.fields import Label, Timeout
from sandlot.models.results import Result
from sandlot.models.work import Work
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import end_session
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio import cells, commands
from sandlot_gateway.compat.aio.envelope import Body, Path, Reply, group, reply
from sandlot_gateway.services import processes
from sandlot_protocol.constants import MAX_PYTHON_SESSIONS

router = group("jupyter")
KERNEL = "python3"
# A call that names no session gets a new one, and each holds an interpreter's memory.
_SPARE_KERNELS = 3


class Create(Body):
    session_id: Label | None = None
    kernel_name: Annotated[str, Field(pattern=r"^python3(\.\d+)?$")] = KERNEL
    cwd: Path | None = None


class Execute(Create):
    code: str
    timeout: Timeout = cells.DEFAULT_SECONDS


async def run_cell(link: Link, code: str, session: str | None, cwd: str | None, timeout: float) -> tuple[str, Result]:
    if not session:
        idle = [s.name for s in await processes.list_sessions(link) if s.kind == "python" and not s.busy]
        await _end(link, [name for name in idle if name.startswith("_")][: 1 - _SPARE_KERNELS])
        session = commands.spare_name()
    work = Work(python=code, session=session, cwd=cwd, timeout_seconds=timeout, want_result=False)
    return session, await cells.run(link, work)


@router.post("/execute")
async def execute(body: Execute, link: Linked) -> Reply:
    session, result = await run_cell(link, body.code, body.session_id, body.cwd, body.timeout)
    facts = {"kernel_name": KERNEL, "session_id": session, "code": body.code, "msg_id": result.id}
    return reply({**facts, "status": cells.status(result), "outputs": cells.outputs(result)}, success=result.ok)


@router.post("/sessions/create")
async def create_session(body: Create, link: Linked) -> Reply:
    session, result = await run_cell(link, "", body.session_id or str(uuid.uuid4()), body.cwd, cells.DEFAULT_SECONDS)
    message = result.error.message if result.error else "The session is ready."
    return reply({"session_id": session, "kernel_name": KERNEL, "message": message}, success=result.ok)


@router.get("/info")
async def info(link: Linked) -> Reply:
    return reply(
        {
            "default_kernel": KERNEL,
            "available_kernels": [KERNEL],
            "active_sessions": len(await _names(link)),
            "session_timeout_seconds": 0,
            "max_sessions": MAX_PYTHON_SESSIONS,
            "description": "IPython, on the Python of the sandbox's image.",
            "kernel_detection": "fixed",
        }
    )


@router.get("/sessions")
async def list_sessions(link: Linked) -> Reply:
    facts = {"kernel_name": KERNEL, "last_used": time.time(), "age_seconds": 0}
    return reply({"sessions": dict.fromkeys(await _names(link), facts)})


@router.delete("/sessions")
async def end_sessions(link: Linked) -> Reply:
    await _end(link, await _names(link))
    return reply()


@router.delete("/sessions/{session}")
async def end_one_session(session: Label, link: Linked) -> Reply:
    await end_session(link, session, "python")
    return reply()


async def _names(link: Link) -> list[str]:
    return [session.name for session in await processes.list_sessions(link) if session.kind == "python"]


async def _end(link: Link, names: list[str]) -> None:
    for name in names[:MAX_PYTHON_SESSIONS]:
        with suppress(NotFoundError):
            await end_session(link, name, "python")
