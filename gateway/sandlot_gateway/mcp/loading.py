"""Load the MCP SDK at its first use. It is slow to import, and `sandlot run` waits for a gateway's start."""

import asyncio
import importlib

_is_loaded = False


async def load() -> None:
    """After this, importing any module of this package is instant. Other requests are served meanwhile."""
    global _is_loaded
    if not _is_loaded:
        await asyncio.to_thread(importlib.import_module, "sandlot_gateway.mcp.endpoint")
        _is_loaded = True
