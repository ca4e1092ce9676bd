"""Count the proxy's refusals by host, for the hosts that were refused last."""

from __future__ import annotations

import time

from sandlot_protocol.egress import MAX_HOSTS, MAX_TEXT_CHARACTERS
from sandlot_protocol.messages.network import HostRefusals, Refusals


class RefusedHosts:
    def __init__(self) -> None:
        self._by_host: dict[str, HostRefusals] = {}

    def note(self, host: str | None, message: str) -> None:
        """A refusal that names no host is one of the package mirror's."""
        host, now = (host or "packages")[:MAX_TEXT_CHARACTERS], time.time()
        before = self._by_host.pop(host, None)
        self._by_host[host] = HostRefusals(
            host=host,
            message=message[:MAX_TEXT_CHARACTERS],
            count=before.count + 1 if before else 1,
            first=before.first if before else now,
            last=now,
        )
        if len(self._by_host) > MAX_HOSTS:
            del self._by_host[next(iter(self._by_host))]

    def listing(self) -> Refusals:
        return Refusals(items=list(reversed(self._by_host.values())))
