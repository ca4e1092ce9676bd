"""Each thing that a sandbox does, once. `api`, `mcp` and `compat` translate to these."""
