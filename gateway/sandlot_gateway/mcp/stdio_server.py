"""An MCP server that a sandbox's guest keeps running: the browser's, or one from `mcpServers`."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcp.types import CallToolResult, Tool

from sandlot.errors import NotFoundError, SandlotError
from sandlot.models.sandboxes import McpServer
from sandlot_core import buffers
from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content, untrusted_replies
from sandlot_protocol.constants import MAX_MCP_REPLY_BYTES, MCP_START_SECONDS
from sandlot_protocol.messages.mcp import CallMcpServer, ServerSpec

_LIST_SECONDS = MCP_START_SECONDS + 10
_CALL_SECONDS = 3600
_MAX_PAGES = 32
_MAX_TOOLS = 256


class ServerFailed(SandlotError):
    code = "mcp_server_failed"
    status = 502


@dataclass(frozen=True)
class StdioServer:
    link: Link
    spec: McpServer

    async def tools(self) -> list[Tool]:
        return [untrusted_replies.read_tool(name, claimed) for name, claimed in (await self._listing()).items()]

    async def call(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        if tool not in (listing := await self._listing()):
            known = ", ".join(listing) or "none"
            raise NotFoundError(f'The MCP server "{self.spec.name}" has no tool "{tool[:80]}". It has: {known}.')
        deadline = asyncio.get_running_loop().time() + _CALL_SECONDS
        params = {"name": listing[tool]["name"], "arguments": arguments}
        reply = self._parse(await self._exchange("tools/call", params, deadline, MAX_MCP_REPLY_BYTES))
        if "result" not in reply:
            return content.reply(_error_of(reply), is_error=True)
        return await untrusted_replies.read_result(self.link, untrusted_replies.as_dict(reply["result"]))

    async def _listing(self) -> dict[str, dict[str, Any]]:
        """What it says of each tool, by the name that we give the tool."""
        deadline = asyncio.get_running_loop().time() + _LIST_SECONDS
        listing: dict[str, dict[str, Any]] = {}
        params: dict[str, Any] = {}
        room = MAX_MCP_REPLY_BYTES // 4
        for _ in range(_MAX_PAGES):
            data = await self._exchange("tools/list", params, deadline, room)
            reply, room = self._parse(data), room - len(data)
            if "result" not in reply:
                raise self._failure(f"does not list its tools: {_error_of(reply)}")
            page = untrusted_replies.as_dict(reply["result"])
            for claimed in map(
                untrusted_replies.as_dict, untrusted_replies.as_list(page.get("tools"))[: _MAX_TOOLS - len(listing)]
            ):
                if original := untrusted_replies.as_text(claimed.get("name")):
                    name = untrusted_replies.function_name(original)
                    listing[untrusted_replies.marked(name, original) if name in listing else name] = claimed
            if not (cursor := untrusted_replies.as_text(page.get("nextCursor"))) or cursor == params.get("cursor"):
                break
            params = {"cursor": cursor}
        return listing

    async def _exchange(self, method: str, params: dict[str, Any], deadline: float, limit: int) -> bytes:
        server = ServerSpec(name=self.spec.name, command=self.spec.command, env=self.spec.env)
        request = CallMcpServer(server=server, method=method, params=params)
        try:
            # The timeout is outside the guard, which would take it for the sandbox's silence.
            async with (
                asyncio.timeout_at(deadline),
                self.link.guard(),
                self.link.guest.operation(request) as (channel, _),
            ):
                data, has_more = await buffers.read_up_to(channel.receive_body(), limit)
                if has_more:
                    raise self._failure(f"says too much in answer to {method}.")
        except TimeoutError:
            raise self._failure(f"did not answer {method} in time.") from None
        return data

    def _parse(self, data: bytes) -> dict[str, Any]:
        try:
            return untrusted_replies.read_json(data)
        except ValueError as error:
            raise self._failure(f"sent a reply that cannot be read: {error}.") from None

    def _failure(self, what: str) -> ServerFailed:
        return ServerFailed(f'The MCP server "{self.spec.name}" {what}')


def _error_of(reply: dict[str, Any]) -> str:
    return (
        untrusted_replies.as_text(untrusted_replies.as_dict(reply.get("error")).get("message"))[:4096]
        or "It gave no result."
    )
