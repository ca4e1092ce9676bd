"""Serve an application with uvicorn, on a socket that is bound already."""

import asyncio
import socket
import ssl
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import SetupError
from sandlot_gateway.limits.connections import (
    KEEP_ALIVE_SECONDS,
    MAX_MESSAGE_BYTES,
    BoundedHttp,
    ConnectionLimit,
    MeteredWebSocket,
)

_BACKLOG = 2048
_HANDSHAKE_SECONDS = 10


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


def by_listener(api: ASGIApp, previews: ASGIApp, *preview_listeners: socket.socket) -> ASGIApp:
    ports = {listener.getsockname()[1] for listener in preview_listeners}

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        await (previews if (scope.get("server") or ("", None))[1] in ports else api)(scope, receive, send)

    return dispatch


class Server(uvicorn.Server):
    """It returns after SIGINT or SIGTERM, where uvicorn's would raise the signal again before we had cleaned up."""

    def __init__(self, app: ASGIApp, drain_seconds: int = 20, max_connections: int = 10_000) -> None:
        self._http = partial(BoundedHttp, ConnectionLimit(max_connections))
        self._secure: list[tuple[socket.socket, ssl.SSLContext]] = []
        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            backlog=_BACKLOG,
            forwarded_allow_ips="*",  # For the URLs that we give that same caller, and the source that it claims.
            http=cast(Any, self._http),
            ws=MeteredWebSocket,
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # Pings keep proxies from closing an idle connection. Blocking clients answer late.
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
        )
        super().__init__(config)

    def add_tls(self, listeners: list[socket.socket], context: ssl.SSLContext) -> None:
        """uvicorn's own setting would apply to every socket, and the probes need a plain one."""
        self._secure += [(listener, context) for listener in listeners]

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        protocol = partial(
            self._http, config=self.config, server_state=self.server_state, app_state=self.lifespan.state
        )
        for listener, context in self._secure:
            self.servers.append(
                await asyncio.get_running_loop().create_server(
                    protocol, sock=listener, ssl=context, backlog=_BACKLOG, ssl_handshake_timeout=_HANDSHAKE_SECONDS
                )
            )

    def handle_exit(self, sig: int, frame: object) -> None:
        self.force_exit = self.should_exit
        self.should_exit = True
