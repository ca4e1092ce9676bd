"""The hosts that E2B's clients build for a sandbox's ports: PORT-ID.DOMAIN.

A wildcard certificate or Ingress covers one label, so the host's secret can only be in the id. With a preview domain
an id is therefore NAME--SECRET, where the secret comes from the caller's token and ends with it.
"""

import asyncio
import hmac
import re

from starlette.datastructures import Headers

from sandlot.errors import AuthenticationError
from sandlot_core.resources.objects import SANDBOX, Key, Object, name_of, uid_of
from sandlot_gateway.auth import ticket_gate
from sandlot_gateway.auth.api_keys import ApiKey
from sandlot_gateway.auth.context import Fleet, Tenant
from sandlot_gateway.auth.tickets import Ticket
from sandlot_gateway.compat.e2b import lifetimes, tokens
from sandlot_gateway.compat.e2b.errors import NotSupportedError
from sandlot_gateway.compat.e2b.settings import Settings
from sandlot_gateway.services.sandboxes import Sandboxes

OWN_PORTS = ("49983", "49999")
"""Where E2B's clients look for envd and for the interpreter."""
# Without a domain, a client that ignores E2B_SANDBOX_URL would send its code and its token to E2B's own hosts.
_NO_DOMAIN = "sandlot.invalid"
_SECRET_LENGTH = 28
_MAX_NAME_LENGTH = 63 - len("65535-") - len("--") - _SECRET_LENGTH
_ID = re.compile(rf"(?P<name>[a-z0-9-]{{1,{_MAX_NAME_LENGTH}}})--(?P<secret>[0-9a-f]{{{_SECRET_LENGTH}}})")
_LABEL = re.compile(rf"(?P<port>[1-9][0-9]{{0,4}})-{_ID.pattern}")


def id_and_domain(caller: Tenant, sandbox: Object) -> tuple[str, str]:
    name = name_of(sandbox)
    if not caller.fleet.preview_domain or len(name) > _MAX_NAME_LENGTH:
        return name, _NO_DOMAIN
    return f"{name}--{_secret(tokens.first_of(caller, sandbox))}", caller.preview_domain_and_port


def name_in(sandbox_id: str, fleet: Fleet, namespace: str) -> str:
    """A name is an id too, even one that looks as if it had a secret."""
    parts = _ID.fullmatch(sandbox_id)
    return parts["name"] if parts and not fleet.store.cache.get(Key(SANDBOX, namespace, sandbox_id)) else sandbox_id


def is_public(sandbox: Object) -> bool:
    return not (settings := Settings.of(sandbox)) or settings.allow_public_traffic


async def admit(fleet: Fleet, label: str, headers: Headers) -> tuple[Ticket, ApiKey] | None:
    """None for a label of another form."""
    if not (parts := _LABEL.fullmatch(label)) or int(parts["port"]) > 65_535:
        return None
    if not (found := _find(fleet, parts["name"], parts["secret"])):
        ticket_gate.refuse_until_ready(fleet)
        await asyncio.sleep(ticket_gate.CACHE_LAG_SECONDS)
        if not (found := _find(fleet, parts["name"], parts["secret"])):
            raise AuthenticationError("This preview's host is not valid, or its sandbox is gone.")
    sandbox, token = found
    ticket, key = await ticket_gate.admit(fleet, token, tokens.PURPOSE)
    if not is_public(sandbox):
        if not (given := headers.get("e2b-traffic-access-token")):
            raise AuthenticationError("This sandbox allows no public traffic. Send its `E2B-Traffic-Access-Token`.")
        ticket, key = await ticket_gate.admit(fleet, given, tokens.PURPOSE)
        if ticket.uid != uid_of(sandbox):
            raise AuthenticationError("This token is for another sandbox.")
    if parts["port"] in OWN_PORTS:
        raise NotSupportedError("Calling envd or the interpreter at a sandbox's host", "Set E2B_SANDBOX_URL.")
    await lifetimes.for_call(Sandboxes(fleet.store, fleet.ring, ticket.namespace), sandbox)
    return ticket._replace(port=int(parts["port"])), key


def _find(fleet: Fleet, name: str, secret: str) -> tuple[Object, str] | None:
    """A tenant has at most one sandbox of that name, and it has a few tokens."""
    for namespace in fleet.config.namespaces:
        if sandbox := fleet.store.cache.get(Key(SANDBOX, namespace, name)):
            for token in tokens.issued(sandbox, fleet.ring):
                if hmac.compare_digest(_secret(token), secret):
                    return sandbox, token
    return None


def _secret(token: str) -> str:
    """It opens the sandbox's ports, and does not reveal the token, which opens all of it."""
    return hmac.new(token.encode(), b"host", "sha256").hexdigest()[:_SECRET_LENGTH]
