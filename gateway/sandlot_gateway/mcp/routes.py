"""/mcp and /s/{name}/mcp: stateless streamable HTTP, with JSON replies."""

import asyncio
from collections.abc import Coroutine
from typing import Any

import pydantic_core
from fastapi import Request, Response

from sandlot_gateway.api.parameters import Owner
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.limits import bodies
from sandlot_gateway.mcp.loading import load
from sandlot_gateway.mcp.origin import OWN_ORIGIN
from sandlot_gateway.server import routing
from sandlot_gateway.server.run_replies import SlowReply

router = routing.router("", "MCP")
router.dependencies.append(OWN_ORIGIN)
# By then the SDK has refused a message or taken it, so the status is known to be 200.
_REFUSAL_SECONDS = 2.0


@router.post("/mcp")
@router.post("/mcp/", include_in_schema=False)
async def fleet_mcp(
    request: Request,
    caller: Caller,
    owner: Owner = None,
) -> Response:
    """Tools to create, list and delete sandboxes, and to use any of them."""
    body = await bodies.read_json(request)
    await load()
    from sandlot_gateway.mcp import endpoint

    method = _method_of(body)
    server = endpoint.for_fleet(caller, caller.owner(owner), method)
    return await _reply(method, endpoint.answer(server, request.scope, body))


@router.post("/s/{name}/mcp")
@router.post("/s/{name}/mcp/", include_in_schema=False)
async def sandbox_mcp(name: str, request: Request, caller: Caller) -> Response:
    """One sandbox's tools, with those of its browser and its `mcpServers`."""
    body = await bodies.read_json(request)
    await load()
    from sandlot_gateway.mcp import endpoint

    method = _method_of(body)
    return await _reply(method, endpoint.answer(await endpoint.for_sandbox(caller, name, method), request.scope, body))


def _method_of(body: bytes) -> object:
    """None for anything but a request. The SDK says what is wrong with a malformed one."""
    try:
        message = pydantic_core.from_json(body)
    except ValueError:
        return None
    return message.get("method") if isinstance(message, dict) and "id" in message else None


async def _reply(method: object, answering: Coroutine[Any, Any, Response]) -> Response:
    """A slow tool's reply starts with blanks, which keep proxies from giving up. Hanging up cancels the tool."""
    if method not in ("tools/call", "tools/list"):
        return await answering
    task = asyncio.create_task(answering)
    try:
        await asyncio.wait([task], timeout=_REFUSAL_SECONDS)
    except asyncio.CancelledError:
        task.cancel()
        raise
    if task.done():
        return task.result()

    async def body() -> bytes:
        return bytes((await task).body)

    started = asyncio.Event()
    started.set()
    return SlowReply(body, started)
