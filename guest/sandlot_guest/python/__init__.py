"""The processes that run users' Python, and the fork server that starts them quickly."""
