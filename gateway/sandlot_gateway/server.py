"""Serve an application with uvicorn, on a socket that is bound already."""

import socket

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import SetupError
from sandlot_gateway.relay import MAX_MESSAGE_BYTES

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


def by_listener(api: ASGIApp, previews: ASGIApp, preview_listener: socket.socket) -> ASGIApp:
    port = preview_listener.getsockname()[1]

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await (previews if (scope.get("server") or ("", None))[1] == port else api)(scope, receive, send)

    return dispatch


class Server(uvicorn.Server):
    """It returns after SIGINT or SIGTERM, where uvicorn's would raise the signal again before we had cleaned up."""

    def __init__(self, app: ASGIApp, drain_seconds: int = _DRAIN_SECONDS) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            forwarded_allow_ips="*",  # Only the scheme is used, for the URLs that we give that same caller.
            ws="websockets-sansio",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # Pings keep proxies from closing an idle connection. Blocking clients answer late.
            timeout_keep_alive=75,  # Longer than clients and load balancers keep an idle connection.
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)

    def handle_exit(self, sig: int, frame: object) -> None:
        self.force_exit = self.should_exit
        self.should_exit = True
