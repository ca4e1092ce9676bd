"""The entries of `network.allow`, and which hosts and ports each of them covers."""

import ipaddress
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, Field

DEFAULT_PORTS = frozenset({80, 443})
_ENTRY = re.compile(r"(\[[0-9a-f:.]+\]|\*|(?:\*\.)?(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})\.?(?::([0-9]{1,5}))?")
_FORMS = "write example.com, example.com:8443, *.example.com or *, with no scheme or path"


@dataclass(frozen=True)
class Hosts:
    pattern: str
    ports: frozenset[int] | None  # None is every port.

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(entry: str) -> "Hosts":
        match = _ENTRY.fullmatch(entry.lower()) if len(entry) <= 260 and entry.isascii() else None
        if not match or not 0 < int(match[2] or 1) < 65_536:
            raise ValueError(f"{entry[:80]!r} is not a host; {_FORMS}")
        pattern, port = match.groups()
        if pattern.startswith("["):
            pattern = str(ipaddress.IPv6Address(pattern[1:-1]))
        return Hosts(pattern, frozenset({int(port)}) if port else None if pattern == "*" else DEFAULT_PORTS)

    def matches(self, name: str) -> bool:
        """`name` may be a pattern too."""
        return name.endswith(self.pattern[1:]) if self.pattern.startswith("*") else name == self.pattern

    def for_tls(self) -> "Hosts":
        """Without the port of plain HTTP."""
        return Hosts(self.pattern, self.ports and self.ports - {80})


def covers(entries: list[str], wanted: Hosts) -> bool:
    """Whether the entries, between them, allow all that `wanted` does."""
    ports: set[int] = set()
    for hosts in map(Hosts.parse, entries):
        if hosts.matches(wanted.pattern):
            if hosts.ports is None:
                return True
            ports |= hosts.ports
    return wanted.ports is not None and wanted.ports <= ports


def _check_entry(entry: str) -> str:
    Hosts.parse(entry)
    return entry


def _check_cidr(cidr: str) -> str:
    try:
        return str(ipaddress.ip_network(cidr))
    except ValueError:
        raise ValueError(f"{cidr[:80]!r} is not a range of addresses; write one such as 10.1.0.0/16") from None


HostEntry = Annotated[str, Field(max_length=260), AfterValidator(_check_entry)]
Cidr = Annotated[str, Field(max_length=64), AfterValidator(_check_cidr)]
