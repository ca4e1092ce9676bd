"""Give each host that is looked up a loopback address of its own, and take the connections to it.

An unprivileged process cannot redirect every port, so the ports that a client may use are bound in advance.
"""

from __future__ import annotations

import asyncio
import errno
import itertools
import os
import re
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from sandlot_protocol.tasks import spawn

HandOver = Callable[[str, int, socket.socket], Coroutine[Any, Any, None]]

# Not 3000, 8000 or 8080: there a user's own server often lacks SO_REUSEADDR, and cannot share its port.
COMMON_PORTS = frozenset(
    {22, 80, 443, 465, 587, 993, 1433, 1521, 1883, 3306, 5432, 5671, 5672, 6379, 6380, 8443, 9092, 9200, 9418, 27017}
)
MAX_LISTENERS = 2048
_HOSTS_WITH_UNLISTED_PORTS = 32
_GUARD_SECONDS = 10
_MAX_OWN_PORTS = 32
_FIRST_ADDRESS, _ADDRESSES = 0x7F800000, 0x7F0000  # From 127.128.0.0 to 127.254.255.255.
_BACKLOG = 512
_WILDCARD_LISTENER = re.compile(rb": 0+:([0-9A-F]{4}) 0+:0000 0A ")


class ListenError(Exception):
    pass


class HostAddresses:
    def __init__(self, hand_over: HandOver) -> None:
        self._hand_over = hand_over
        self._hosts: dict[str, _Host] = {}  # The last used is last.
        # An address is not given out twice. One that a file has kept through a pause is unlikely to come up again.
        self._numbers = itertools.count(int.from_bytes(os.urandom(3), "big"))

    def open(self, name: str, listed: set[int], is_any_allowed: bool) -> str:
        """Return the host's address, once that takes connections."""
        host = self._hosts.get(name) or _Host(name, self._new_address(), self._accept)
        try:
            host.listen(listed, listed | COMMON_PORTS if is_any_allowed else listed)
        finally:
            self._mark_used(host)
            excess = sum(len(each.listeners) or 1 for each in self._hosts.values()) - MAX_LISTENERS
            while excess > 0:
                oldest = self._hosts.pop(next(iter(self._hosts)))
                excess -= len(oldest.listeners) or 1
                oldest.keep_only(set())
        return host.address

    def _new_address(self) -> str:
        return socket.inet_ntoa((_FIRST_ADDRESS + next(self._numbers) % _ADDRESSES).to_bytes(4, "big"))

    def _mark_used(self, host: _Host) -> None:
        self._hosts.pop(host.name, None)
        self._hosts[host.name] = host
        # So that a crawler has room for many hosts.
        if earlier := next(itertools.islice(reversed(self._hosts.values()), _HOSTS_WITH_UNLISTED_PORTS, None), None):
            earlier.keep_only(earlier.listed)

    def _accept(self, host: _Host, port: int) -> None:
        try:
            connection, _ = host.listeners[port].accept()
        except (BlockingIOError, ConnectionError):
            return
        except OSError:
            # Out of descriptors, it would be ready for ever. The next lookup opens it again.
            host.keep_only(host.listeners.keys() - {port})
            return
        spawn("egress", self._hand_over(host.name, port, connection))
        self._mark_used(host)


class _Host:
    def __init__(self, name: str, address: str, accept: Callable[[_Host, int], None]) -> None:
        self.name = name
        self.address = address
        self.listed: set[int] = set()
        self.listeners: dict[int, socket.socket] = {}
        self._accept = accept
        self._guards_end: asyncio.TimerHandle | None = None

    def listen(self, listed: set[int], lasting: set[int]) -> None:
        """Other ports are guarded for a moment, so that the proxy gets the connection, and can say why it refuses.

        Unguarded, it would fail with no reason, or reach a server of the sandbox's own that listens on all addresses.
        """
        self.listed = listed
        if self._guards_end:
            self._guards_end.cancel()
        self._guards_end = asyncio.get_running_loop().call_later(_GUARD_SECONDS, self.keep_only, lasting)
        for port in sorted((lasting | COMMON_PORTS | _own_ports()) - self.listeners.keys()):
            try:
                self.listeners[port] = listener = _bind(self.address, port)
                asyncio.get_running_loop().add_reader(listener.fileno(), self._accept, self, port)
            except OSError as error:
                if port in lasting:
                    raise ListenError(f"{self.name} cannot be reached without the proxy: {_why(error, port)}") from None

    def keep_only(self, ports: set[int]) -> None:
        for port in self.listeners.keys() - ports:
            with self.listeners.pop(port) as listener:
                asyncio.get_running_loop().remove_reader(listener.fileno())


def _bind(address: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        # In gVisor, a server that sets either can have the same port on all addresses. This address comes first.
        for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
            listener.setsockopt(socket.SOL_SOCKET, option, 1)
        listener.bind((address, port))
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def _own_ports() -> set[int]:
    """Those on which something in the sandbox listens on all addresses."""
    found = []
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}", "rb") as file:
            found += _WILDCARD_LISTENER.findall(file.read())
    return {int(port, 16) for port in found[:_MAX_OWN_PORTS]}


def _why(error: OSError, port: int) -> str:
    if error.errno != errno.EADDRINUSE:
        return f"the sandbox cannot listen on port {port}: {error.strerror}."
    return f"a server in the sandbox holds port {port} on all addresses. Set SO_REUSEADDR in it, or bind 127.0.0.1."
