"""Put a new process in namespaces of its own. This runs in a fork server, so it imports little."""
