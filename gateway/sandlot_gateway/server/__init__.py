"""HTTP plumbing that every route shares: the listener, errors, request ids, logs and metrics."""
