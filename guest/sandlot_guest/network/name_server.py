"""Answer the sandbox's DNS queries, so that a client that knows no proxy connects to the guest.

An answer depends only on the allow-list. Neither the guest nor the proxy asks another name server for it.
"""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

from sandlot_guest.network.dns import Code, Query
from sandlot_guest.network.egress import Egress, ProxyError
from sandlot_guest.network.host_addresses import HostAddresses, ListenError
from sandlot_protocol.egress import HOST
from sandlot_protocol.tasks import spawn

# A resolver also uses this one if /etc/resolv.conf is empty or missing.
ADDRESS = (HOST, 53)
_OWN_NAMES = ("localhost", "localhost.localdomain", "sandbox")
# Each takes one of the sandbox's connections to the proxy. Further queries wait in the socket.
_MAX_LOOKUPS = 16
_PACKET_BYTES = 512


class NameServer:
    def __init__(self, egress: Egress, note_failure: Callable[[str], None]) -> None:
        self._egress = egress
        self._note_failure = note_failure
        self._addresses = HostAddresses(egress.hand_over)
        self._lookups = 0

    def listen(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        # A user's own name server can then bind the port too, and gets the queries while it runs.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(ADDRESS)
        asyncio.get_running_loop().add_reader(self._socket, self._receive)

    def _receive(self) -> None:
        with suppress(OSError):
            packet, client = self._socket.recvfrom(_PACKET_BYTES)
            if query := Query.parse(packet):
                spawn("lookup", self._reply(query, client))
                self._lookups += 1
                if self._lookups == _MAX_LOOKUPS:
                    asyncio.get_running_loop().remove_reader(self._socket)

    async def _reply(self, query: Query, client: tuple[str, int]) -> None:
        try:
            with suppress(OSError):
                self._socket.sendto(await self._answer(query), client)
        finally:
            if self._lookups == _MAX_LOOKUPS:
                asyncio.get_running_loop().add_reader(self._socket, self._receive)
            self._lookups -= 1

    async def _answer(self, query: Query) -> bytes:
        if not query.question:
            return query.reply(Code.MALFORMED)
        if not (host := query.host):
            return query.reply(Code.NO_SUCH_NAME)
        if not query.wants_address:
            return query.reply(Code.OK)
        if host in _OWN_NAMES or host.endswith(".localhost"):
            return query.reply(Code.OK, HOST)
        try:
            listed, is_any_allowed = await self._egress.allowed_ports(host)
            return query.reply(Code.OK, self._addresses.open(host, listed, is_any_allowed))
        except ProxyError as error:
            return query.reply(Code.NO_SUCH_NAME if error.is_refusal else Code.FAILED)
        except ListenError as error:
            self._note_failure(str(error))
            return query.reply(Code.FAILED)
