"""All of one sandbox's tools under one set of names, worked out anew for each request."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp.types import CallToolResult, Tool

from sandlot.errors import NotFoundError, SandlotError
from sandlot.models.sandboxes import OWN_MCP_SERVER, McpServer
from sandlot_core.guests.link import status_of
from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.own_server import ACTIONS, OwnServer
from sandlot_gateway.mcp.stdio_server import ServerFailed, StdioServer
from sandlot_gateway.mcp.tools.actions import READS, no_such_tool
from sandlot_gateway.mcp.untrusted_replies import function_name

_BROWSER = McpServer(name="browser", command=["sandlot-browser-mcp"])
_BROWSER_PREFIX = "browser_"
# These stand beside a sandbox's tools at /mcp and in `sandlot mcp`.
_FLEET_TOOLS = ("create_sandbox", "list_sandboxes", "delete_sandbox", "list_extra_tools", "call_extra_tool")


@dataclass(frozen=True)
class _Entry:
    server: str
    tool: Tool
    failure: str | None = None


@dataclass(frozen=True)
class Catalog:
    servers: dict[str, OwnServer | StdioServer]

    @classmethod
    async def of(cls, tenant: Tenant, sandbox_name: str) -> "Catalog":
        link = await tenant.sandboxes.link(sandbox_name)
        status = status_of(sandbox := await tenant.sandboxes.get(sandbox_name))
        specs = [*[_BROWSER] * bool(status.browser), *(status.template_mcp_servers or ()), *(status.mcp_servers or ())]
        own = OwnServer(link, has_screen=bool(status.browser), issue_ticket=partial(tenant.ticket, sandbox))
        return cls({OWN_MCP_SERVER: own, **{spec.name: StdioServer(link, spec) for spec in specs}})

    @property
    def extra_servers(self) -> list[str]:
        return [name for name in self.servers if name != OWN_MCP_SERVER]

    def server(self, name: str) -> OwnServer | StdioServer:
        if name not in self.servers:
            raise NotFoundError(f'There is no MCP server "{name[:80]}". The servers are: {", ".join(self.servers)}.')
        return self.servers[name]

    async def tools(self) -> list[Tool]:
        return [*await self.servers[OWN_MCP_SERVER].tools(), *await self.extra_tools()]

    async def extra_tools(self) -> list[Tool]:
        entries = await self._entries(self.extra_servers)
        return [entry.tool.model_copy(update={"name": name}) for name, entry in entries.items()]

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        if name in ACTIONS:
            return await self.servers[OWN_MCP_SERVER].call(name, arguments)
        # A name that gives its server away does not wait for the others to start.
        owner = _BROWSER.name if self._is_browsers(name) else name.partition("__")[0]
        entries = await self._entries([owner] if owner in self.extra_servers else [])
        if not (entry := _find(entries, name)) and not self._is_browsers(name):
            entries = await self._entries(self.extra_servers)
            entry = _find(entries, name)
        if entry and entry.failure:
            raise ServerFailed(entry.failure)
        if entry:
            return await self.servers[entry.server].call(entry.tool.name, arguments)
        if owner in self.extra_servers and name == f"{owner}__unavailable":
            return content.reply(f'The MCP server "{owner}" works now. List the tools again.')
        names = [*(tool.name for tool in await self.servers[OWN_MCP_SERVER].tools()), *entries]
        unknown = no_such_tool(name, names)
        raise NotFoundError("\n".join([*(entry.failure for entry in entries.values() if entry.failure), unknown]))

    def _is_browsers(self, name: str) -> bool:
        return _BROWSER.name in self.servers and name.startswith(_BROWSER_PREFIX)

    async def _entries(self, servers: Iterable[str]) -> dict[str, _Entry]:
        """Every party to a clash gets a prefix, so that a name never passes from one server's tool to another's."""
        found = [entry for entries in await asyncio.gather(*map(self._listed, servers)) for entry in entries]
        uses = Counter([*ACTIONS, *_FLEET_TOOLS, *(entry.tool.name for entry in found)])

        def shown(entry: _Entry) -> str:
            name = entry.tool.name
            if self._is_browsers(name):
                return name if entry.server == _BROWSER.name else _prefixed(entry)
            looks_prefixed = "__" in name and name.partition("__")[0] in self.servers
            return _prefixed(entry) if uses[name] > 1 or looks_prefixed or entry.failure else name

        return {shown(entry): entry for entry in found}

    async def _listed(self, server: str) -> list[_Entry]:
        try:
            return [_Entry(server, tool) for tool in await self.servers[server].tools()]
        except SandlotError as error:
            # A list of tools has no place for a warning, so a tool carries it.
            about = f"Some tools are missing. Call this to try their server again. {error}"
            stand_in = Tool(
                name="unavailable",
                description=about[:4096],
                input_schema={"type": "object", "properties": {}},
                annotations=READS,
            )
            return [_Entry(server, stand_in, str(error))]


def _prefixed(entry: _Entry) -> str:
    return function_name(f"{entry.server}__{entry.tool.name}")


def _find(entries: dict[str, _Entry], name: str) -> _Entry | None:
    """The prefixed name always works, since the clash may have come or gone since the caller listed the tools."""
    return entries.get(name) or next((entry for entry in entries.values() if _prefixed(entry) == name), None)
