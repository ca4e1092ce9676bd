"""Run a Dockerfile in a sandbox, and save the result as a named snapshot."""
