"""The egress proxy and the package mirror: the only way out of a sandbox."""
