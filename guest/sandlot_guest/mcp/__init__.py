"""MCP servers that run inside the sandbox."""
