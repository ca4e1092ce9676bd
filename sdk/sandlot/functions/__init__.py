"""Call a function in a sandbox as if it were local."""
