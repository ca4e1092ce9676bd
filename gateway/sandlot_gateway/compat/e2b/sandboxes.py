"""E2B's routes for a sandbox's life."""

from typing import Any

from fastapi import Request

from sandlot.models.sandboxes import CreateSandbox
from sandlot_core.resources.objects import TEMPLATE, Key, name_of
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.compat.e2b import tokens
from sandlot_gateway.server import routing

router = routing.router("/e2b", "E2B")


@router.post("/v2/sandboxes", status_code=201)
async def e2b_create(request: Request, caller: Caller) -> dict[str, Any]:
    body = await request.json()
    name = {"base": "python", "code-interpreter-v1": "python"}.get(body["templateID"], body["templateID"])
    template = caller.fleet.store.cache.get(Key(TEMPLATE, caller.namespace, name)) or {}
    root = template["spec"].get("allowRoot")
    made = await caller.sandboxes.create(CreateSandbox(template=name, root=root, user="user", env=body.get("envVars")))
    token = tokens.token_for(made, caller.key_id, caller.fleet.ring)
    ids = {"sandboxID": name_of(made), "templateID": name, "clientID": "sandlot", "envdVersion": "0.6.4"}
    return {**ids, "envdAccessToken": token, "trafficAccessToken": token}


@router.delete("/sandboxes/{name}", status_code=204)
async def e2b_kill(name: str, caller: Caller) -> None:
    await caller.sandboxes.delete(name)


@router.post("/v2/sandboxes/{name}/connect")
async def e2b_connect(name: str, caller: Caller) -> dict[str, Any]:
    token = tokens.token_for(await caller.sandboxes.get(name), caller.key_id, caller.fleet.ring)
    ids = {"sandboxID": name, "templateID": name, "clientID": "sandlot", "envdVersion": "0.6.4"}
    return {**ids, "envdAccessToken": token, "trafficAccessToken": token}
