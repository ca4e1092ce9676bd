"""E2B's templates and snapshots: Sandlot's templates, and its named snapshots."""

import secrets
from typing import Annotated, NamedTuple

from fastapi import Query, Request, Response

from sandlot.errors import ConflictError, NotFoundError
from sandlot.models.fields import Name
from sandlot.models.sandboxes import SNAPSHOT_WAIT_SECONDS, Origin
from sandlot.models.snapshots import CreateSnapshot
from sandlot.models.spelling import suggestion
from sandlot.models.templates import TemplateInfo
from sandlot_core.resources.objects import Object, name_of
from sandlot_gateway.auth.context import Caller, Tenant
from sandlot_gateway.compat.e2b import hosts
from sandlot_gateway.compat.e2b.bodies import Body
from sandlot_gateway.compat.e2b.descriptions import Reply
from sandlot_gateway.compat.e2b.errors import NotSupportedError
from sandlot_gateway.compat.e2b.pages import Limit, NextToken, with_next_token
from sandlot_gateway.server import routing
from sandlot_gateway.services import snapshots

router = routing.router("/e2b", "E2B")
# The first that the tenant has. E2B's `base` has Node and a compiler.
_DEFAULTS = {"base": ("dev", "python"), "code-interpreter-v1": ("python",)}


class Source(NamedTuple):
    template: TemplateInfo
    snapshot: Origin | None = None


async def resolve(caller: Tenant, template_id: str) -> Source:
    templates = caller.templates()
    if template_id in templates:
        return Source(templates[template_id])
    try:
        snapshot = await caller.snapshots.origin_of(template_id)
    except NotFoundError:
        snapshot = None
    names = (snapshot.template,) if snapshot else _DEFAULTS.get(template_id, ())
    if name := next((name for name in names if name in templates), None):
        return Source(templates[name], snapshot)
    raise NotFoundError(
        f'There is no template or snapshot "{(names[0] if snapshot else template_id)[:80]}".'
        f"{suggestion(template_id[:80], list(templates))} The templates are: {', '.join(templates) or 'none'}. "
        "`sandlot snapshot ls` lists the snapshots, which have no tags, and `sandlot build` makes one."
    )


class NewSnapshot(Body):
    name: Name | None = None
    memory: bool = False
    """Only files are kept, whatever this says."""


@router.post("/sandboxes/{name}/snapshots", status_code=201)
async def e2b_create_snapshot(name: str, body: NewSnapshot, caller: Caller, request: Request) -> Reply:
    source = await caller.sandboxes.living(name)
    if body.name in caller.templates():
        raise ConflictError(f'"{body.name}" is the name of a template. Give the snapshot another.')
    wanted = CreateSnapshot(name=body.name or f"snapshot-{secrets.token_hex(6)}", replace=True)
    taking = caller.snapshots.take(source, wanted, SNAPSHOT_WAIT_SECONDS, None)
    return _describe(await routing.while_connected(request.receive, taking))


@router.get("/snapshots")
async def e2b_list_snapshots(
    caller: Caller,
    response: Response,
    sandbox: Annotated[str | None, Query(alias="sandboxID")] = None,
    name: str | None = None,
    limit: Limit = 100,
    after: NextToken = "",
) -> list[Reply]:
    source = sandbox and hosts.name_in(sandbox, caller.fleet, caller.namespace)

    def is_wanted(snapshot: Object) -> bool:
        info = snapshots.describe(snapshot)
        return info.phase == "Ready" and source in (None, info.sandbox) and name in (None, info.name)

    page = caller.snapshots.page(after, limit, sort="-createdAt", where=is_wanted)
    return [_describe(snapshot) for snapshot in with_next_token(response, page)]


@router.delete("/templates/{name}", status_code=204)
async def e2b_delete_snapshot(name: str, caller: Caller) -> None:
    if name in caller.templates():
        raise NotSupportedError("Deleting a template with an API key", "An admin can remove it.")
    await caller.snapshots.delete(name)


@router.get("/templates/aliases/{name}")
async def e2b_find_template(name: str, caller: Caller) -> Reply:
    await resolve(caller, name)
    return {"templateID": name, "public": False}


def _describe(snapshot: Object) -> Reply:
    return {"snapshotID": name_of(snapshot), "names": [name_of(snapshot)]}
