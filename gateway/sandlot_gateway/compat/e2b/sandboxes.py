"""E2B's routes that list, read, change, pause and end sandboxes."""

import asyncio
import math
import time
from typing import Annotated, Literal
from urllib.parse import parse_qsl, unquote

from fastapi import Query, Response
from pydantic import AwareDatetime, Field

from sandlot.models.sandboxes import UpdateSandbox
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import Object, created_at, timestamp
from sandlot_core.resources.origins import origin_of
from sandlot_gateway.auth.context import Caller, Tenant
from sandlot_gateway.compat.e2b import descriptions, lifetimes, tokens
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_gateway.compat.e2b.descriptions import Reply
from sandlot_gateway.compat.e2b.errors import NotSupportedError
from sandlot_gateway.compat.e2b.lifetimes import DEFAULT_TIMEOUT, Timeout
from sandlot_gateway.compat.e2b.network import Rules
from sandlot_gateway.compat.e2b.pages import Limit, NextToken, with_next_token
from sandlot_gateway.server import routing
from sandlot_gateway.services import usage

router = routing.router("/e2b", "E2B")
_SAMPLE_SECONDS = 0.25
# A range that ends "now" by the caller's clock still includes now.
_CLOCK_SKEW_SECONDS = 60


async def with_tokens(caller: Tenant, sandbox: Object) -> Reply:
    token = await tokens.issue(caller, sandbox)
    return {**descriptions.detail(caller, sandbox), "envdAccessToken": token, "trafficAccessToken": token}


@router.get("/v2/sandboxes")
async def e2b_list(
    caller: Caller,
    response: Response,
    metadata: str = "",
    state: Annotated[str, Query(pattern="^(running|paused)(,(running|paused))*$")] = "running,paused",
    template: str | None = None,
    started_after: Annotated[AwareDatetime | None, Query(alias="startedAfter")] = None,
    order: Literal["asc", "desc"] = "desc",
    limit: Limit = 100,
    after: NextToken = "",
) -> list[Reply]:
    entries = {(unquote(key), unquote(value)) for key, value in parse_qsl(metadata, keep_blank_values=True)}

    def is_wanted(sandbox: Object) -> bool:
        return (
            state_of(sandbox) not in (State.STARTING, State.FAILED)
            and ("paused" if lifetimes.is_paused(sandbox) else "running") in state
            and (not started_after or created_at(sandbox) > started_after.timestamp())
            and (not template or template == descriptions.template_id(sandbox))
            and (not entries or entries <= descriptions.metadata(sandbox).items())
        )

    page = caller.sandboxes.page(after, limit, sort="createdAt" if order == "asc" else "-createdAt", where=is_wanted)
    return [descriptions.detail(caller, sandbox) for sandbox in with_next_token(response, page)]


@router.get("/sandboxes/{name}")
async def e2b_get_info(name: str, caller: Caller) -> Reply:
    return descriptions.detail(caller, await caller.sandboxes.living(name))


@router.delete("/sandboxes/{name}", status_code=204)
async def e2b_kill(name: str, caller: Caller) -> None:
    await caller.sandboxes.delete(name)


class Connect(Body):
    timeout: Timeout = DEFAULT_TIMEOUT
    memory: bool = False
    """Only files were kept, whatever this says."""


@router.post("/sandboxes/{name}/connect")
@router.post("/v2/sandboxes/{name}/connect")
async def e2b_connect(name: str, body: Connect, caller: Caller) -> Reply:
    return await with_tokens(
        caller, await lifetimes.resume(caller.sandboxes, await caller.sandboxes.living(name), body.timeout)
    )


class NewTimeout(Body):
    timeout: Timeout


@router.post("/sandboxes/{name}/timeout", status_code=204)
async def e2b_set_timeout(name: str, body: NewTimeout, caller: Caller) -> None:
    await lifetimes.set_timeout(caller.sandboxes, await caller.sandboxes.living(name), body.timeout)


class Pause(Body):
    memory: bool = False
    """Only files are kept, whatever this says."""
    require_healthy_guest: bool = True
    """The guest saves the files, so a pause always needs it."""


@router.post("/sandboxes/{name}/pause", status_code=204)
async def e2b_pause(name: str, body: Pause, caller: Caller) -> None:
    await lifetimes.pause(caller.sandboxes, await caller.sandboxes.living(name))


class NewRules(Rules):
    allow_internet_access: bool = Field(True, alias="allow_internet_access")


@router.put("/sandboxes/{name}/network", status_code=204)
async def e2b_update_network(name: str, body: NewRules, caller: Caller) -> None:
    template = caller.templates().get(origin_of(await caller.sandboxes.living(name)).template)
    network = body.within(template.network if template else None, body.allow_internet_access)
    await caller.sandboxes.update(name, UpdateSandbox(network=network))


@router.get("/sandboxes/{name}/metrics")
async def e2b_get_metrics(name: str, caller: Caller, start: int = 0, end: int | None = None) -> list[Reply]:
    """One sample, of now."""
    sandbox = await caller.sandboxes.living(name)
    if end is not None and end < time.time() - _CLOCK_SKEW_SECONDS:
        raise NotSupportedError("Reading past metrics", "Leave out `end` to get those of now.")
    if state_of(sandbox) is not State.RUNNING or start > time.time() + _CLOCK_SKEW_SECONDS:
        return []
    link = await caller.sandboxes.link_if_running(name)
    before, began = await usage.read(link), time.monotonic()
    await asyncio.sleep(_SAMPLE_SECONDS)
    now = await usage.read(link)
    cores = (now.cpu_seconds - before.cpu_seconds) / (time.monotonic() - began)
    sample = {
        "timestamp": timestamp(),
        "timestampUnix": int(time.time()),
        "cpuCount": math.ceil(now.cpu_limit),
        "cpuUsedPct": round(min(max(100 * cores / now.cpu_limit, 0), 100), 2),
        "memUsed": now.memory_bytes,
        "memTotal": now.memory_limit_bytes,
        "memCache": 0,
        "diskUsed": now.disk_bytes,
        "diskTotal": now.disk_limit_bytes,
    }
    return [sample]
