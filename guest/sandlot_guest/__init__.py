"""The daemon inside a sandbox, its wire format, and the client for it. Standard library only."""
