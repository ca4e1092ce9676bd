"""Where snapshots' bytes are kept."""
