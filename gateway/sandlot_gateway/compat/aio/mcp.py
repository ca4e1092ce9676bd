"""AIO's `mcp` group: the sandbox's MCP servers, over plain HTTP."""

from typing import Any

from pydantic import BaseModel

from sandlot_gateway.auth.context import Caller
from sandlot_gateway.compat.aio.envelope import Reply, group, reply
from sandlot_gateway.mcp import servers
from sandlot_gateway.mcp.origin import OWN_ORIGIN

router = group("mcp")
router.dependencies.append(OWN_ORIGIN)


@router.get("/servers")
async def list_servers(name: str, caller: Caller) -> Reply:
    return reply(await servers.names(caller, name))


@router.get("/{server}/tools")
async def list_tools(name: str, server: str, caller: Caller) -> Reply:
    return reply({"tools": [_as_sent(tool) for tool in await servers.list_tools(caller, name, server)]})


@router.post("/{server}/tools/{tool}")
async def call_tool(name: str, server: str, tool: str, arguments: dict[str, Any], caller: Caller) -> Reply:
    return reply(_as_sent(await servers.call_tool(caller, name, server, tool, arguments)))


def _as_sent(message: BaseModel) -> Reply:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)
