"""The real MCP client, for tests that do not await."""

import re
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import httpx2
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult, Tool


class Tools:
    def __init__(self, portal: BlockingPortal, client: Client) -> None:
        self._portal = portal
        self._client = client

    def listed(self) -> dict[str, Tool]:
        tools = self._portal.call(self._client.list_tools).tools
        assert len({tool.name for tool in tools}) == len(tools)
        for tool in tools:
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool.name)
            assert tool.description
            assert tool.input_schema["type"] == "object"
            assert all(isinstance(field, dict) for field in tool.input_schema["properties"].values())
        return {tool.name: tool for tool in tools}

    def start(self, tool: str, /, **arguments: object) -> Future[CallToolResult]:
        return self._portal.start_task_soon(self._client.call_tool, tool, arguments)

    def call(self, tool: str, /, **arguments: object) -> CallToolResult:
        return self.start(tool, **arguments).result()

    def text(self, tool: str, /, **arguments: object) -> str:
        result = self.call(tool, **arguments)
        assert not result.is_error, text_of(result)
        return text_of(result)

    def error(self, tool: str, /, **arguments: object) -> str:
        result = self.call(tool, **arguments)
        assert result.is_error, text_of(result)
        return text_of(result)


def text_of(result: CallToolResult) -> str:
    return "\n".join(block.text for block in result.content if block.type == "text")


@contextmanager
def over_http(url: str, api_key: str | None = None, mode: str = "auto") -> Iterator[Tools]:
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False)) as http,
        portal.wrap_async_context_manager(Client(streamable_http_client(url, http_client=http), mode=mode)) as client,
    ):
        yield Tools(portal, client)


@contextmanager
def over_stdio(command: list[str], env: dict[str, str]) -> Iterator[Tools]:
    server = StdioServerParameters(command=command[0], args=command[1:], env=env)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Tools(portal, client)
