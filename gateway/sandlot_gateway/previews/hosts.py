"""Previews at LABEL.DOMAIN: the domain's form, and the ticket that a label stands for."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from starlette.datastructures import Headers

from sandlot.errors import InvalidRequestError, SandboxNotFoundError
from sandlot_core.resources.objects import SANDBOX, Key, Kind, Object, uid_of
from sandlot_gateway.auth import ticket_gate
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.ticket_labels import TicketLabel, uid_digest
from sandlot_gateway.auth.tickets import Ticket

HostGate = Callable[[str, Headers], Awaitable[tuple[Ticket, ApiKey] | None]]
"""Admits a request by its host's label, or raises. It gives None for a label that is not of its form."""

_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = re.compile(rf"(?:{_LABEL}\.)*(?![0-9]+$){_LABEL}")
# A host has up to 253 characters, and a label and its dot take up to 64.
_MAX_DOMAIN_LENGTH = 189


def parse_domain(text: str) -> str:
    """An empty one means previews under a path."""
    domain = text.strip().lower().removeprefix("*").removeprefix(".").removesuffix(".")
    if text.strip() and not (len(domain) <= _MAX_DOMAIN_LENGTH and _DOMAIN.fullmatch(domain)):
        raise InvalidRequestError(
            f'"{text[:80]}" cannot be the preview domain. Give a name such as previews.example.org or localhost: '
            f"up to {_MAX_DOMAIN_LENGTH} ASCII characters, with no scheme or port, and not an IP address."
        )
    return domain


def label_in(host: str, domain: str) -> str | None:
    label, _, parent = host.lower().partition(":")[0].removesuffix(".").partition(".")
    return label if domain and parent == domain else None


class TicketHosts:
    """The gate for the hosts that the `tickets` route gives out. It finds a sandbox with no search."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._sandboxes: dict[bytes, tuple[Key, str]] = {}
        for namespace in fleet.config.namespaces:
            for sandbox in fleet.store.cache.all(SANDBOX, namespace):
                self._changed(SANDBOX, None, sandbox)
        fleet.store.cache.listen(self._changed)

    async def __call__(self, text: str, _: Headers) -> tuple[Ticket, ApiKey] | None:
        if not (label := TicketLabel.read(text, self._fleet.ring)):
            return None
        if label.uid_digest not in self._sandboxes:
            ticket_gate.refuse_until_ready(self._fleet)
            await asyncio.sleep(ticket_gate.CACHE_LAG_SECONDS)
        if not (found := self._sandboxes.get(label.uid_digest)):
            raise SandboxNotFoundError("This preview's sandbox was deleted, or has expired.")
        key, uid = found
        ticket = Ticket(key.namespace, key.name, uid, "preview", label.port, label.key_id, label.expires)
        return ticket, await ticket_gate.key_of(self._fleet, ticket, "preview")

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not SANDBOX:
            return
        if old:
            self._sandboxes.pop(uid_digest(uid_of(old)), None)
        if new:
            self._sandboxes[uid_digest(uid_of(new))] = SANDBOX.key(new), uid_of(new)
