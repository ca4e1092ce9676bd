"""Named sessions, which keep state between runs: `bash` for the shell, and the rest for Python."""
