"""Use Sandlot with the 1.x MCP client: `mcp_1_client.py URL COMMAND...`. Prints what it saw, as JSON."""

import asyncio
import json
import os
import sys
from importlib.metadata import version

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


async def use(transport):
    async with transport as streams, ClientSession(*streams[:2]) as session:
        await session.initialize()
        tools = (await session.list_tools()).tools
        said = await session.call_tool("run_shell", {"command": "echo $((6 * 7))"})
        failed = await session.call_tool("read_file", {"path": "absent"})
        picture = await session.call_tool("read_file", {"path": "large.png"})
    return {
        "tools": [tool.name for tool in tools],
        "said": said.content[0].text,
        "failed": failed.isError,
        "picture": len(picture.content[0].data),
    }


async def main(url, command, *arguments):
    stdio = StdioServerParameters(command=command, args=list(arguments), env={**os.environ, "PYTHONPATH": ""})
    seen = await asyncio.gather(use(streamable_http_client(url)), use(stdio_client(stdio)))
    print(json.dumps({"version": version("mcp"), "seen": seen}))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
