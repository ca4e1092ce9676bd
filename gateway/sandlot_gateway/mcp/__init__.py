"""Sandboxes as MCP servers. Only `routes`, `servers` and `loading` may be imported as the gateway starts."""
