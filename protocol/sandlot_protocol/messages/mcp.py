"""MCP servers inside the sandbox."""

from sandlot_protocol.messages.base import Download, Json, Message


class ServerSpec(Message):
    name: str
    command: list[str]
    env: dict[str, str] | None = None


class CallMcpServer(Download, op="mcp"):
    """The server is started if need be. The body is its JSON-RPC response, and hanging up cancels the request."""

    server: ServerSpec
    method: str
    params: Json
