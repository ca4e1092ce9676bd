"""A sandbox's MCP servers one by one, each with its tools under their own names.

An unknown sandbox, server or tool raises `NotFoundError`, and a broken server raises `mcp_server_failed`. A tool
that fails gives a result with `is_error`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.mcp.loading import load

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

    from sandlot_gateway.mcp.catalog import Catalog


async def names(tenant: Tenant, sandbox_name: str) -> list[str]:
    return list((await _catalog(tenant, sandbox_name)).servers)


async def list_tools(tenant: Tenant, sandbox_name: str, server: str) -> list[Tool]:
    return await (await _catalog(tenant, sandbox_name)).server(server).tools()


async def call_tool(
    tenant: Tenant, sandbox_name: str, server: str, tool: str, arguments: dict[str, Any]
) -> CallToolResult:
    return await (await _catalog(tenant, sandbox_name)).server(server).call(tool, arguments)


async def _catalog(tenant: Tenant, sandbox_name: str) -> Catalog:
    await load()
    from sandlot_gateway.mcp.catalog import Catalog

    return await Catalog.of(tenant, sandbox_name)
