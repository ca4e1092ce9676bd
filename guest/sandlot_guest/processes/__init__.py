"""Start, track and stop child processes."""
