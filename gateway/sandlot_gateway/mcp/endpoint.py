"""Answer one MCP message with the SDK's server. Nothing outlives it, so any replica can take the next."""

import asyncio
import logging
import re
from typing import Any

from fastapi import Response
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult
from starlette.types import Message, Scope

import sandlot
from sandlot_core import audit
from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.catalog import Catalog
from sandlot_gateway.mcp.fleet_tools import FleetTools

# It would log each request's server as it starts and stops.
logging.getLogger("mcp.server").setLevel(logging.WARNING)

_ABOUT = "Sandboxes are isolated Linux machines. In each, the shell, Python and the browser share /workspace."
# The routes check Origin. A rebound DNS name gains nothing without a key, and a gateway that has none checks Host.
_ANY_HOST = TransportSecuritySettings(enable_dns_rebinding_protection=False)
_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_JSON = {b"content-type": b"application/json", b"accept": b"application/json, text/event-stream"}


async def for_sandbox(tenant: Tenant, name: str, method: object) -> Server[Any]:
    if method in ("tools/call", "tools/list"):
        catalog = await Catalog.of(tenant, name)
    else:
        # A connected client's pings must not wake a sandbox that is paused.
        await tenant.sandboxes.living(name)
        catalog = Catalog({})
    return _server(catalog, method, f"These tools all act in one sandbox. {_ABOUT}")


def for_fleet(tenant: Tenant, owner_pid: int | None, method: object) -> Server[Any]:
    return _server(FleetTools(tenant, owner_pid), method, f"{_ABOUT} Start with create_sandbox.")


def _server(tools: Catalog | FleetTools, method: object, instructions: str) -> Server[Any]:
    async def list_tools(_: object, __: object) -> ListToolsResult:
        # The SDK also lists before a call, to check headers that we never read. That would start every server.
        return ListToolsResult(tools=await tools.tools() if method == "tools/list" else [])

    async def call_tool(_: object, params: CallToolRequestParams) -> CallToolResult:
        audit.note(tool=params.name if _TOOL_NAME.fullmatch(params.name) else "?")
        result = await content.or_failure(tools.call(params.name, params.arguments or {}))
        audit.note(problem="tool_failed" if result.is_error else None)
        return result

    return Server(
        "sandlot",
        version=sandlot.__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def answer(server: Server[Any], scope: Scope, body: bytes) -> Response:
    unread: list[Message] = [{"type": "http.request", "body": body}]
    sent: list[Message] = []

    async def receive() -> Message:
        return unread.pop() if unread else await asyncio.Future[Message]()

    async def send(message: Message) -> None:
        sent.append(message)

    headers = [*(header for header in scope["headers"] if header[0] not in _JSON), *_JSON.items()]
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, security_settings=_ANY_HOST, max_request_body_size=len(body) + 1
    )
    async with manager.run():
        await manager.handle_request({**scope, "headers": headers}, receive, send)
    data = b"".join(message.get("body", b"") for message in sent)
    return Response(data, sent[0]["status"], media_type="application/json")
