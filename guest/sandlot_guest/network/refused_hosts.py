"""Count the proxy's refusals by host, for the hosts that were refused last."""

from __future__ import annotations

import re
import time

from sandlot_protocol.egress import MAX_HOSTS, MAX_TEXT_CHARACTERS
from sandlot_protocol.framing import Message

# The proxy's two ways to name a host. What it refuses without naming one is a request to the package mirror.
_HOST = re.compile(r"This sandbox may not reach (\S+)\. |(\S+) is refused: ")
_MIRROR = "packages"


class RefusedHosts:
    def __init__(self) -> None:
        self._by_host: dict[str, Message] = {}

    def note(self, message: str) -> None:
        message, now = message[:MAX_TEXT_CHARACTERS], time.time()
        host = (match[1] or match[2]) if (match := _HOST.match(message)) else _MIRROR
        before = self._by_host.pop(host, {"host": host, "count": 0, "first": now})
        self._by_host[host] = {**before, "message": message, "count": before["count"] + 1, "last": now}
        if len(self._by_host) > MAX_HOSTS:
            del self._by_host[next(iter(self._by_host))]

    def listing(self) -> Message:
        return {"items": list(reversed(self._by_host.values()))}
