"""Serve a request on the strength of a ticket, for no longer than the ticket holds."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sandlot.errors import AuthenticationError, GatewayError, SandboxNotFoundError, SandlotError
from sandlot_core.objects import SANDBOX, Key, uid_of
from sandlot_gateway.context import Fleet
from sandlot_gateway.problems import problem
from sandlot_gateway.tickets import Ticket

_PATH = re.compile(
    r"(?P<prefix>/s/(?P<name>[^/]+)/t/(?P<ticket>[^/]+))(?P<rest>/(?P<purpose>cdp|vnc|terminal|mcp)(/.*)?)", re.DOTALL
)
_POLICY_VIOLATION = 1008
_LOOK_SECONDS = 2.0


class TicketGate:
    """Serves /s/NAME/t/TICKET/PURPOSE/... as /s/NAME/PURPOSE/..., with `state.ticket_prefix` for further links."""

    def __init__(self, app: ASGIApp, fleet: Fleet) -> None:
        self._app = app
        self._fleet = fleet

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not (match := _PATH.fullmatch(scope["path"])):
            await self._app(scope, receive, send)
            return
        try:
            ticket = await admit(self._fleet, match["ticket"], match["purpose"], match["name"])
        except SandlotError as error:
            await problem(error)(scope, receive, send)
            return
        state = {"namespace": ticket.namespace, "key_id": ticket.key_id, "ticket_prefix": match["prefix"]}
        inner = {**scope, "path": f"/s/{ticket.sandbox}{match['rest']}", "state": state}
        await while_valid(self._fleet, ticket, scope, send, lambda sending: self._app(inner, receive, sending))


def is_ticketed(scope: Scope) -> bool:
    """Whether the gate, rather than a key, decides on this request."""
    return bool(_PATH.fullmatch(scope["path"]))


async def admit(fleet: Fleet, text: str, purpose: str, sandbox: str | None = None) -> Ticket:
    ticket = Ticket.read(text, fleet.ring)
    if ticket.purpose != purpose or sandbox not in (None, ticket.sandbox):
        raise AuthenticationError("This ticket is for something else.")
    if ticket.namespace not in fleet.config.namespaces or not await fleet.keys.with_id(ticket.key_id):
        raise AuthenticationError("The API key that this ticket came from has been revoked.")
    if not fleet.is_ready():
        raise GatewayError("The gateway is starting.")
    found = await fleet.store.find(Key(SANDBOX, ticket.namespace, ticket.sandbox))
    if not found or uid_of(found) != ticket.uid:
        raise SandboxNotFoundError("This ticket's sandbox is gone.")
    return ticket


async def while_valid(
    fleet: Fleet, ticket: Ticket, scope: Scope, send: Send, serve: Callable[[Send], Awaitable[None]]
) -> None:
    cut = asyncio.timeout(None)

    async def watch() -> None:
        while (left := ticket.expires - time.time()) > 0 and await fleet.keys.with_id(ticket.key_id):
            await asyncio.sleep(min(left, _LOOK_SECONDS))
        cut.reschedule(0)

    async def unless_cut(message: Message) -> None:
        if not cut.expired():
            await send(message)

    with suppress(TimeoutError):
        async with cut:
            watcher = asyncio.create_task(watch())
            try:
                await serve(unless_cut)
            finally:
                watcher.cancel()
    if cut.expired() and scope["type"] == "websocket":
        with suppress(OSError, RuntimeError):
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION, "reason": "The ticket has ended."})
