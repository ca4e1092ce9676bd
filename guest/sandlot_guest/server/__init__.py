"""Process 1: listen, authenticate each caller, and dispatch its requests."""
