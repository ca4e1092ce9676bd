"""What a guest and its callers must agree on, and the client that speaks it. Standard library only."""
