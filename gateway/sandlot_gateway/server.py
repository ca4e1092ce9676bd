"""Serve an application with uvicorn, on a socket that is bound already."""

import socket

import uvicorn
from starlette.types import ASGIApp

from sandlot.errors import SetupError

_BACKLOG = 2048
_DRAIN_SECONDS = 20


def listen(host: str, port: int) -> socket.socket:
    """An empty host means every address, of both families."""
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=both, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    # Connections inherit this. asyncio sets it only on sockets that were made with the protocol named.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """It returns after SIGINT or SIGTERM, where uvicorn's would raise the signal again before we had cleaned up."""

    def __init__(self, app: ASGIApp, drain_seconds: int = _DRAIN_SECONDS) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=75,  # Longer than clients and load balancers keep an idle connection.
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: object) -> None:
        self.force_exit = self.should_exit
        self.should_exit = True
