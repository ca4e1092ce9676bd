"""Previews: a sandbox's port, opened in a browser with a ticket."""
