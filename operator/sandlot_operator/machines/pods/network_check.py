"""The init container of a sandbox's pod, which ends once NetworkPolicy is enforced for that pod.

The API server accepts a policy whether or not anything enforces it, and some network plugins leave a new pod open for
a moment. This runs from Sandlot's own image, so nothing of a template's image has run when it gives its answer.

It dials two ports of the proxy's Service: the one that the policy allows, and one that it does not. Both lead to the
same pods, so only a policy can make the first answer and the second not.

Usage: python -m sandlot_operator.machines.pods.network_check PROXY_HOST ALLOWED_PORT FORBIDDEN_PORT NODE_HOST
"""

import select
import socket
import sys
import time

# What it logs while it waits, once it has waited for that long.
OPEN, NO_PROXY = "The network is open.", "The proxy does not answer."
QUIET_SECONDS = 15
# Its termination message, if that is so.
NODE_IS_OPEN = "The node's kubelet can be reached."

_KUBELET_PORT = 10250
_PROXY_SECONDS = 2.0
# A dropped packet gets no answer. The proxy was dialled last, so its answer shows that the others' would be due.
_LATE_SECONDS = 0.25
# One could be sent to a replica that has just died.
_FORBIDDEN_DIALS = 4


def _dial(host: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    connection.setblocking(False)
    connection.connect_ex((host, port))
    return connection


def _any_connects(connections: list[socket.socket], deadline: float) -> bool:
    for connection in connections:
        select.select([], [connection], [], max(0, deadline - time.monotonic()))
        try:
            connection.getpeername()
        except OSError:
            continue
        return True
    return False


def try_network(proxy: str, allowed_port: int, forbidden_port: int, node: str) -> str:
    """OPEN, NO_PROXY, NODE_IS_OPEN, or nothing if it is closed."""
    forbidden = [_dial(proxy, forbidden_port) for _ in range(_FORBIDDEN_DIALS)]
    kubelet, allowed = _dial(node, _KUBELET_PORT), _dial(proxy, allowed_port)
    try:
        if not _any_connects([allowed], time.monotonic() + _PROXY_SECONDS):
            return NO_PROXY
        deadline = time.monotonic() + _LATE_SECONDS
        if _any_connects(forbidden, deadline):
            return OPEN
        return NODE_IS_OPEN if _any_connects([kubelet], deadline) else ""
    finally:
        for connection in (*forbidden, kubelet, allowed):
            connection.close()


def main(proxy: str, allowed_port: str, forbidden_port: str, node: str) -> None:
    began, logged = time.monotonic(), ""
    while (seen := try_network(proxy, int(allowed_port), int(forbidden_port), node)) in (OPEN, NO_PROXY):
        waited = time.monotonic() - began
        if waited > QUIET_SECONDS and seen != logged:
            print(logged := seen, flush=True)
        time.sleep(min(0.1 + waited / 10, 2))
    if seen:
        # A plugin may close one destination a moment before another.
        seen = try_network(proxy, int(allowed_port), int(forbidden_port), node)
    if seen == NODE_IS_OPEN:
        with open("/dev/termination-log", "w") as message:
            message.write(seen)


if __name__ == "__main__":
    main(*sys.argv[1:])
