"""Create, list, read, change, pause, fork and delete sandboxes."""

from collections.abc import Awaitable
from typing import Annotated

from fastapi import Query, Request

from sandlot.errors import InvalidRequestError
from sandlot.models.labels import MAX_LABELS, parse_label
from sandlot.models.sandboxes import (
    SNAPSHOT_WAIT_SECONDS,
    START_WAIT_SECONDS,
    CreateSandbox,
    SandboxInfo,
    SandboxList,
    UpdateSandbox,
)
from sandlot.models.usage import SandboxUsage
from sandlot_core.resources.objects import Object
from sandlot_gateway.api.parameters import PAGE, After, Limit, Owner, Search, StartWait, Wait, sort_by
from sandlot_gateway.auth.context import Caller, Tenant
from sandlot_gateway.server import routing
from sandlot_gateway.services import usage
from sandlot_gateway.services.sandboxes import labelled

router = routing.router("/api/v1/sandboxes", "Sandboxes")
Sort = Annotated[str, sort_by("name", "phase", "template", "createdAt", "expiresAt")]
LabelFilter = Annotated[
    list[str],
    Query(default_factory=list, max_length=MAX_LABELS, description="KEY=VALUE. If it is repeated, all must match."),
]


@router.post("", status_code=201)
async def create_sandbox(
    spec: CreateSandbox,
    caller: Caller,
    request: Request,
    wait: StartWait = None,
    key: routing.IdempotencyKey = None,
    owner: Owner = None,
) -> SandboxInfo:
    """Answers once it can take a call. If it cannot start in time, it is deleted and the error says why."""
    creating = caller.sandboxes.create(spec, wait=wait, idempotency_key=key, owner_pid=caller.owner(owner))
    return await _created(caller, request, creating, key)


@router.post("/{name}/fork", status_code=201)
async def fork_sandbox(
    name: str,
    changes: CreateSandbox,
    caller: Caller,
    request: Request,
    wait: Wait = SNAPSHOT_WAIT_SECONDS,
    key: routing.IdempotencyKey = None,
    owner: Owner = None,
) -> SandboxInfo:
    """A new sandbox with this one's files, spec and labels. The body overrides fields. No process is copied."""
    forking = caller.sandboxes.fork(name, changes, wait=wait, idempotency_key=key, owner_pid=caller.owner(owner))
    return await _created(caller, request, forking, key)


async def _created(caller: Tenant, request: Request, creating: Awaitable[Object], key: str | None) -> SandboxInfo:
    # A caller with a key can come back for its sandbox. One without could never learn of it.
    return caller.describe(await (creating if key else routing.while_connected(request.receive, creating)))


@router.post("/{name}/pause")
async def pause_sandbox(name: str, caller: Caller, wait: Wait = SNAPSHOT_WAIT_SECONDS) -> SandboxInfo:
    """Saves its files and frees its pod. Processes do not survive. If that fails, it goes on running."""
    return caller.describe(await caller.sandboxes.pause(name, wait))


@router.post("/{name}/resume")
async def resume_sandbox(
    name: str, caller: Caller, request: Request, wait: Wait = SNAPSHOT_WAIT_SECONDS
) -> SandboxInfo:
    """Answers once it can take a call. Any call to a paused sandbox does the same."""
    return caller.describe(await routing.while_connected(request.receive, caller.sandboxes.resume(name, wait)))


@router.get("")
async def list_sandboxes(
    caller: Caller, label: LabelFilter, after: After = "", limit: Limit = PAGE, search: Search = "", sort: Sort = "name"
) -> SandboxList:
    try:
        has_labels = labelled(map(parse_label, label))
    except ValueError as error:
        raise InvalidRequestError(f"label: {error}") from None
    items, following = caller.sandboxes.page(after, limit, search, sort, has_labels)
    return SandboxList(items=[caller.describe(item) for item in items], next=following)


@router.get("/{name}")
async def read_sandbox(name: str, caller: Caller) -> SandboxInfo:
    return caller.describe(await caller.sandboxes.get(name))


@router.get("/{name}/usage")
async def read_usage(name: str, caller: Caller) -> SandboxUsage:
    """It does not delay an idle pause, and a paused sandbox gives 409 and is not woken."""
    return await usage.read(await caller.sandboxes.link_if_running(name))


@router.patch("/{name}")
async def update_sandbox(
    name: str, changes: UpdateSandbox, caller: Caller, wait: Wait = START_WAIT_SECONDS
) -> SandboxInfo:
    """Answers once the changes hold. If one is refused, none is made. A paused sandbox stays paused."""
    return caller.describe(await caller.sandboxes.update(name, changes, wait))


@router.delete("/{name}", status_code=204)
async def delete_sandbox(name: str, caller: Caller) -> None:
    """Destroys it and its files."""
    await caller.sandboxes.delete(name)
