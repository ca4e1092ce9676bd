"""Contexts: sessions that behave as a notebook's kernels do. The guest remembers them, so a pause ends them."""

import uuid
from collections.abc import Mapping
from typing import Any

from sandlot.errors import ConflictError, NotFoundError, SandlotError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.models.results import Result
from sandlot.models.work import Work
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import RemoteRun, end_session
from sandlot_gateway.services.processes import with_variables
from sandlot_protocol.messages.contexts import Context, CountCell, ListContexts, OpenContext
from sandlot_protocol.messages.runs import NotebookCell, SessionKind

# For a caller that has to attach again. One that stays gets everything.
_KEPT_BYTES = 1024 * 1024
_START_SECONDS = 60


async def declare(link: Link, name: str, kind: SessionKind, cwd: str | None = None) -> Context:
    """Its session starts with its first cell."""
    return await link.ask(OpenContext(name=name, kind=kind, cwd=cwd))


async def create(link: Link, name: str, kind: SessionKind, cwd: str | None) -> Context:
    """Its session has started on return."""
    context = await declare(link, name, kind, cwd)
    work = Work(session=name, cwd=cwd, timeout_seconds=_START_SECONDS, **_source(kind, ""))
    try:
        if not (result := await RemoteRun(link, uuid.uuid4().hex, work).result()).ok:
            why = result.stderr.strip()[-1000:] or (result.error.message[:1000] if result.error else result.status)
            raise ConflictError(f"The context cannot start: {why}")
    except SandlotError:
        await end_session(link, name)
        raise
    return context


async def list_contexts(link: Link) -> list[Context]:
    return (await link.fetch(ListContexts())).items


async def remove(link: Link, name: str) -> Context:
    if not (context := next((each for each in await list_contexts(link) if each.name == name), None)):
        raise _missing(name)
    await end_session(link, name)
    return context


async def restart(link: Link, name: str) -> None:
    context = await remove(link, name)
    await create(link, name, context.kind, context.cwd)


async def next_cell(
    link: Link, name: str, code: str, env: Mapping[str, str], *, make_as: SessionKind | None = None
) -> tuple[RemoteRun, int]:
    """A run that has not started, and its number. `env` is for this cell alone."""
    try:
        async with link.guard(), link.guest.repeatable(CountCell(name=name, kind=make_as)) as (_, context):
            pass
    except SandlotError as error:
        raise _missing(name) if error.code == "session_not_found" else error from None
    source = _source(context.kind, with_variables(code, env) if context.kind == "shell" else code)
    work = Work(session=name, timeout_seconds=MAX_TIMEOUT_SECONDS, max_output_bytes=_KEPT_BYTES, **source)
    return RemoteRun(link, uuid.uuid4().hex, work, NotebookCell(home=context.cwd, env=dict(env))), context.cells


def lacks_results(result: Result) -> bool:
    """Whether some of a cell's rich values are known to be missing. `truncated` also tells of long output."""
    return result.truncated and max(len(result.stdout_bytes), len(result.stderr_bytes)) < _KEPT_BYTES


def _source(kind: SessionKind, code: str) -> dict[str, Any]:
    return {"python": code, "want_result": False} if kind == "python" else {"shell": code}


def _missing(name: str) -> NotFoundError:
    return NotFoundError(f'Context "{name[:64]}" was not found. A pause ends every context, so create a new one.')
