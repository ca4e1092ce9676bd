"""Make a local sandbox, whose only interface is loopback, look as connected to glibc as a pod does.

With only 127.0.0.1, `getaddrinfo` finds no name for a client that asks for IPv4 with AI_ADDRCONFIG, as aiohttp can.
"""

import socket
import struct

_NEW_ADDRESS, _REQUEST_AND_CREATE, _LOCAL = 20, 0x401, 2
# With only the first, such a client would no longer find `localhost` at ::1.
_ADDRESSES = {socket.AF_INET: "127.0.0.2", socket.AF_INET6: "fe80::1"}


def add_addresses() -> None:
    """It takes CAP_NET_ADMIN."""
    index = socket.if_nametoindex("lo")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as netlink:
        for family, text in _ADDRESSES.items():
            address = socket.inet_pton(family, text)
            # An `ifaddrmsg` and one attribute, after a netlink header.
            body = struct.pack("BBxxI HH", family, 8 * len(address), index, 4 + len(address), _LOCAL) + address
            netlink.send(struct.pack("IHHII", 16 + len(body), _NEW_ADDRESS, _REQUEST_AND_CREATE, 0, 0) + body)
