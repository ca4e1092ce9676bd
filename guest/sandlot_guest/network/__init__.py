"""Connections out to the egress proxy, and in to the sandbox's ports."""
