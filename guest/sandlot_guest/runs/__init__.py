"""Commands and Python calls, from their request to their outcome."""
