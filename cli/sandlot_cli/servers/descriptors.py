"""Servers need a descriptor for each connection and sandbox, and the usual soft limit is 1024."""

import resource


def raise_limit() -> None:
    soft, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(most, 65_536)), most))
