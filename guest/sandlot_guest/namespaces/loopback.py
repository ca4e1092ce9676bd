"""Bring up the loopback interface of a new network namespace, so that a run can talk to its own servers."""

import _socket
import struct

_NEW_LINK, _REQUEST, _INDEX, _UP = 16, 1, 1, 1
# A netlink header, then an `ifinfomsg`.
_LINK_UP = struct.pack("IHHII BxHiII", 32, _NEW_LINK, _REQUEST, 0, 0, 0, 0, _INDEX, _UP, _UP)


def bring_up() -> None:
    """Older gVisors have it up already, and their refusal is not read."""
    netlink = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _socket.NETLINK_ROUTE)
    netlink.send(_LINK_UP)
    netlink.close()
