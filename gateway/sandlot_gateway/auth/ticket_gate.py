"""Serve a request that has a ticket in place of a key, until the ticket expires."""

import re

from starlette.types import ASGIApp, Receive, Scope, Send

from sandlot.errors import AuthenticationError, GatewayError, SandboxNotFoundError, SandlotError
from sandlot_core import audit
from sandlot_core.resources.objects import SANDBOX, Key, uid_of
from sandlot_gateway.auth import admission
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.tickets import Ticket
from sandlot_gateway.server.problems import problem

CACHE_LAG_SECONDS = 0.25
"""How long to wait for the cache to show what another replica has just written."""
_PATH = re.compile(
    r"(?P<prefix>/s/(?P<name>[^/]+)/t/(?P<ticket>[^/]+))(?P<rest>/(?P<purpose>cdp|vnc|terminal|mcp)(/.*)?)", re.DOTALL
)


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
            ticket, key = await admit(self._fleet, match["ticket"], match["purpose"], match["name"])
        except SandlotError as error:
            await problem(error)(scope, receive, send)
            return
        scope["path"] = f"/s/{ticket.sandbox}{match['rest']}"
        scope.setdefault("state", {}).update(ticket_prefix=match["prefix"], ticket_expires=ticket.expires)
        await admission.serve(self._fleet, key, self._app, scope, receive, send, until=ticket.expires)


def is_ticketed(scope: Scope) -> bool:
    """Whether the gate, rather than a key, decides on this request."""
    return bool(_PATH.fullmatch(scope["path"]))


async def admit(fleet: Fleet, text: str, purpose: str, sandbox: str | None = None) -> tuple[Ticket, ApiKey]:
    ticket = Ticket.read(text, fleet.ring)
    return ticket, await key_of(fleet, ticket, purpose, sandbox)


async def key_of(fleet: Fleet, ticket: Ticket, purpose: str, sandbox: str | None = None) -> ApiKey:
    """Raises unless a ticket, whose signature has been checked, still opens that."""
    audit.note(tenant=ticket.namespace, keyId=ticket.key_id, sandbox=ticket.sandbox, via="ticket")
    if ticket.purpose != purpose or sandbox not in (None, ticket.sandbox):
        raise AuthenticationError("This ticket is for something else.")
    if ticket.namespace not in fleet.config.namespaces or not (key := await fleet.keys.with_id(ticket.key_id)):
        raise AuthenticationError("The API key that this ticket came from has been revoked or has expired.")
    refuse_until_ready(fleet)
    found = await fleet.store.find(Key(SANDBOX, ticket.namespace, ticket.sandbox))
    if not found or uid_of(found) != ticket.uid:
        raise SandboxNotFoundError(f'Sandbox "{ticket.sandbox}" was deleted, or has expired.')
    return key


def refuse_until_ready(fleet: Fleet) -> None:
    if not fleet.is_ready():
        raise GatewayError("The gateway is starting.")
