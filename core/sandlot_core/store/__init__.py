"""Where resources are kept: the API server, or SQLite."""
