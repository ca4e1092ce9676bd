"""Offer a gateway's /mcp over stdio, with a default sandbox for the calls that name none."""

import asyncio
import os
from contextlib import suppress
from typing import Any, TypeVar

from mcp import MCPError
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.types import INTERNAL_ERROR, CallToolRequestParams, CallToolResult, ListToolsResult, TextContent, Tool
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import BaseModel

import sandlot
from sandlot import AsyncSandbox
from sandlot.connection import Connection, parse
from sandlot.endpoint import OWNER_HEADER, Endpoint
from sandlot.errors import GatewayError, SandboxNotFoundError, SandlotError
from sandlot.models.sandboxes import DEFAULT_TEMPLATE, CreateSandbox, Phase
from sandlot_cli.output import display, signals
from sandlot_protocol.tasks import spawn

M = TypeVar("M", bound=BaseModel)

# In case this process is killed before it can delete a cluster's sandbox.
_TTL_SECONDS = 12 * 3600
_DELETE_SECONDS = 10
_INSTRUCTIONS = (
    "These tools act in a sandbox: an isolated Linux machine, with none of the user's files. One is provided, so "
    "leave `sandbox` out unless you need several."
)
_OPTIONAL = {"type": "string", "description": "Leave this out, unless you mean another than the default sandbox."}
_REPLACED = "[The default sandbox had ended, so this ran in a new one, which has none of its files or variables.]"


class _Reply(BaseModel):
    result: dict[str, Any] | None = None
    error: dict[str, Any] = {}


class _DefaultSandbox:
    def __init__(self, wanted: CreateSandbox) -> None:
        self.was_replaced = False
        self._wanted = wanted
        self._box: AsyncSandbox | None = None
        self._lock = asyncio.Lock()

    @property
    def is_worth_listing(self) -> bool:
        """Clients list tools as they start, which is no reason to make a plain sandbox."""
        return bool(self._box or self._wanted.name or self._wanted.template != DEFAULT_TEMPLATE)

    async def name(self) -> str:
        if self._wanted.name:
            return self._wanted.name
        async with self._lock:
            if self._box and not await _is_usable(self._box):
                await self._box.delete()
                self._box, self.was_replaced = None, True
            if not self._box:
                settings = self._wanted.model_dump(by_alias=False, exclude_unset=True, exclude_none=True)
                self._box = await AsyncSandbox.create(**settings, ttl_seconds=_TTL_SECONDS)
            return self._box.name

    async def delete(self) -> None:
        with suppress(SandlotError, TimeoutError):
            async with asyncio.timeout(_DELETE_SECONDS), self._lock:
                if self._box:
                    await self._box.delete()


class _Bridge:
    def __init__(self, default: _DefaultSandbox) -> None:
        self._default = default
        self._connection = Connection(Endpoint.find())
        self._shared: dict[str, Tool] = {}

    async def list_tools(self, _: object, __: object) -> ListToolsResult:
        try:
            shared = await self._shared_tools()
        except SandlotError as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None
        extra = [tool for tool in await self._default_tools() if tool.name not in shared]
        return ListToolsResult(tools=[*map(_with_optional_sandbox, shared.values()), *extra])

    async def call_tool(self, context: ServerRequestContext[Any], params: CallToolRequestParams) -> CallToolResult:
        was_listed = self._default.is_worth_listing
        try:
            result = await self._call(params.name, params.arguments or {})
        except SandlotError as error:
            result = CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        if self._default.was_replaced:
            self._default.was_replaced = False
            result.content.append(TextContent(text=_REPLACED))
        if self._default.is_worth_listing != was_listed and context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
            await context.session.send_tool_list_changed()
        return result

    async def _call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        path = "/mcp"
        if not (tool := (await self._shared_tools()).get(name)):
            path = f"/s/{await self._default.name()}/mcp"
        elif _takes_default(tool) and not arguments.get("sandbox"):
            arguments = {**arguments, "sandbox": await self._default.name()}
        return await self._ask(path, "tools/call", {"name": name, "arguments": arguments}, CallToolResult)

    async def _shared_tools(self) -> dict[str, Tool]:
        if not self._shared:
            self._shared = {tool.name: tool for tool in await self._listed("/mcp")}
        return self._shared

    async def _default_tools(self) -> list[Tool]:
        try:
            return await self._listed(f"/s/{await self._default.name()}/mcp") if self._default.is_worth_listing else []
        except SandlotError as error:
            display.complain(error)  # The first call tells the model the same.
            return []

    async def _listed(self, path: str) -> list[Tool]:
        return (await self._ask(path, "tools/list", {}, ListToolsResult)).tools

    async def _ask(self, path: str, method: str, params: dict[str, Any], model: type[M]) -> M:
        headers = {OWNER_HEADER: str(os.getpid())} if self._connection.endpoint.socket else {}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        # A call is never sent twice, since it may have run.
        send = self._connection.request if method == "tools/list" else self._connection.request_once
        reply = parse(_Reply, await send("POST", path, prefix="", json=message, headers=headers))
        if reply.result is None:
            raise GatewayError(f"The gateway refused {method}: {reply.error.get('message')}")
        return model.model_validate(reply.result)


async def serve(wanted: CreateSandbox) -> None:
    default = _DefaultSandbox(wanted)
    bridge = _Bridge(default)
    server: Server[Any] = Server(
        "sandlot",
        version=sandlot.__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=bridge.list_tools,
        on_call_tool=bridge.call_tool,
    )

    async def leave(number: int) -> None:
        await default.delete()
        os._exit(128 + number)  # An ordinary exit would wait for the thread that reads stdin.

    signals.on_ending(lambda number: spawn("leave", leave(number)))
    try:
        async with stdio_server() as (incoming, outgoing):
            options = server.create_initialization_options(NotificationOptions(tools_changed=True))
            await server.run(incoming, outgoing, options)
    finally:
        await default.delete()


async def _is_usable(box: AsyncSandbox) -> bool:
    try:
        return (await box.refresh()).phase != Phase.FAILED
    except SandboxNotFoundError:
        return False


def _takes_default(tool: Tool) -> bool:
    return "sandbox" in tool.input_schema.get("required", ()) and tool.name != "delete_sandbox"


def _with_optional_sandbox(tool: Tool) -> Tool:
    if not _takes_default(tool):
        return tool
    schema = tool.input_schema
    required = [name for name in schema["required"] if name != "sandbox"]
    schema = {**schema, "properties": {**schema["properties"], "sandbox": _OPTIONAL}, "required": required}
    return tool.model_copy(update={"input_schema": schema})
