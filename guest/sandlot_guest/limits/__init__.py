"""Stop code that passes the sandbox's memory, disk or process limit."""
