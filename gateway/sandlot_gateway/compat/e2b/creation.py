"""E2B's routes that make sandboxes."""

import asyncio
from collections.abc import Awaitable
from typing import Annotated

from fastapi import Request
from pydantic import AfterValidator, Field

from sandlot.errors import SandlotError
from sandlot.models.fields import Env
from sandlot.models.sandboxes import SNAPSHOT_WAIT_SECONDS, CreateSandbox, Origin, Resources
from sandlot_core.resources.objects import Object
from sandlot_gateway.auth.context import Caller, Tenant
from sandlot_gateway.compat.e2b import descriptions, lifetimes, templates, tokens
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_gateway.compat.e2b.descriptions import Reply
from sandlot_gateway.compat.e2b.errors import NotSupportedError, plain_error
from sandlot_gateway.compat.e2b.lifetimes import DEFAULT_TIMEOUT, Timeout
from sandlot_gateway.compat.e2b.network import Rules
from sandlot_gateway.compat.e2b.sandboxes import with_tokens
from sandlot_gateway.compat.e2b.settings import Settings, split_metadata
from sandlot_gateway.compat.e2b.target import DEFAULT_USER
from sandlot_gateway.server import routing

router = routing.router("/e2b", "E2B")
_MAX_METADATA_BYTES = 32 * 1024
_MAX_FORKS = 100


def _check_metadata(metadata: dict[str, str]) -> dict[str, str]:
    if sum(len(key.encode()) + len(value.encode()) + 6 for key, value in metadata.items()) > _MAX_METADATA_BYTES:
        raise ValueError(f"must be at most {_MAX_METADATA_BYTES // 1024} KiB")
    return metadata


class AutoResume(Body):
    enabled: bool = False


class NewNetwork(Rules):
    allow_public_traffic: bool | None = None


class NewSandbox(Body):
    template_id: str = Field(alias="templateID")
    timeout: Timeout = DEFAULT_TIMEOUT
    metadata: Annotated[dict[str, str], AfterValidator(_check_metadata)] = Field(default_factory=dict)
    env_vars: Env = Field(default_factory=dict)
    cpu_count: Annotated[int, Field(ge=1, le=4096)] | None = None
    memory_mb: Annotated[int, Field(ge=16, le=2**30)] | None = Field(None, alias="memoryMB")
    allow_internet_access: bool = Field(True, alias="allow_internet_access")
    network: NewNetwork = Field(default_factory=NewNetwork)
    auto_pause: bool = False
    auto_pause_memory: bool = False
    """Only files are kept, whatever this says."""
    auto_resume: AutoResume = Field(default_factory=AutoResume)
    secure: bool = True
    """Tokens are needed, whatever this says."""


@router.post("/sandboxes", status_code=201)
@router.post("/v2/sandboxes", status_code=201)
async def e2b_create(body: NewSandbox, caller: Caller, request: Request, key: routing.IdempotencyKey = None) -> Reply:
    if body.network.allow_public_traffic and not caller.fleet.preview_domain:
        advice = "The gateway needs a preview domain for it. `sandlot url ID PORT` gives a port's URL without one."
        raise NotSupportedError("Exposing ports (allowPublicTraffic)", advice)
    template, snapshot = await templates.resolve(caller, body.template_id)
    labels, metadata = split_metadata(body.metadata)
    limits = {"cpu": body.cpu_count, "memory": body.memory_mb and f"{body.memory_mb}Mi"}
    wanted = CreateSandbox(
        template=template.name,
        snapshot=body.template_id if snapshot else None,
        root=(template.allow_root and not snapshot) or None,
        user=DEFAULT_USER if not snapshot or _can_take_a_user(snapshot) else None,
        labels=labels,
        env=body.env_vars or None,
        resources=Resources.model_validate(limits) if any(limits.values()) else None,
        network=body.network.within(template.network, body.allow_internet_access),
        ttl_seconds=lifetimes.ttl_while_starting(body.timeout),
        on_expiry="pause" if body.auto_pause else None,
    )
    settings = Settings(
        template_id=body.template_id,
        timeout=body.timeout,
        auto_resume=body.auto_resume.enabled,
        allow_public_traffic=body.network.allow_public_traffic is not False,
        metadata=metadata,
    )
    annotations = settings.as_annotations() | tokens.mark_for(caller)
    creating = caller.sandboxes.create(wanted, idempotency_key=key, annotations=annotations)
    starting = _started(caller, creating, body.timeout)
    return await (starting if key else routing.while_connected(request.receive, starting))


def _can_take_a_user(snapshot: Origin) -> bool:
    """It keeps the one that it has. Another image gets a home only with root."""
    return not snapshot.user and (snapshot.root or not snapshot.image)


class Forks(Body):
    timeout: Timeout = DEFAULT_TIMEOUT
    count: Annotated[int, Field(ge=1, le=_MAX_FORKS)] = 1


@router.post("/sandboxes/{name}/fork", status_code=201)
async def e2b_fork(name: str, body: Forks, caller: Caller, request: Request) -> list[Reply]:
    source = await caller.sandboxes.living(name)
    settings = Settings.of(source) or Settings(template_id=descriptions.template_id(source), timeout=0)
    annotations = settings.model_copy(update={"timeout": body.timeout}).as_annotations() | tokens.mark_for(caller)
    changes = CreateSandbox(ttl_seconds=lifetimes.ttl_while_starting(body.timeout))

    async def fork() -> Reply:
        forking = caller.sandboxes.fork(name, changes, wait=SNAPSHOT_WAIT_SECONDS, annotations=annotations)
        try:
            return {"sandbox": await _started(caller, forking, body.timeout)}
        except SandlotError as error:
            return {"error": plain_error(request.scope, error)}

    return await routing.while_connected(request.receive, asyncio.gather(*(fork() for _ in range(body.count))))


async def _started(caller: Tenant, creating: Awaitable[Object], timeout: int) -> Reply:
    sandbox = await creating
    # A repeated request may find one that has been in use since. If this fails, the first lifetime removes it.
    if sandbox["spec"].get("ttlSeconds") == lifetimes.ttl_while_starting(timeout):
        sandbox = await lifetimes.set_timeout(caller.sandboxes, sandbox, timeout)
    return await with_tokens(caller, sandbox)
