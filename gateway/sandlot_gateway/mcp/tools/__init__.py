"""Sandlot's own MCP tools for one sandbox."""
