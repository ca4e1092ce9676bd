"""The HTTP API: it writes resources, and talks to guests."""
