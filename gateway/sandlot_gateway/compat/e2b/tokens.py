"""E2B's access tokens, which are tickets to one sandbox."""

from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import Object, name_of, namespace_of, uid_of
from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.auth.tickets import Ticket

PURPOSE = "e2b"
# The SDKs never renew one. It ends with its sandbox or its API key.
_NEVER = 2**32


async def issue(caller: Tenant, sandbox: Object) -> str:
    return token_for(sandbox, caller.key_id, caller.fleet.ring)


def token_for(sandbox: Object, key_id: str, ring: KeyRing, ring_key: str | None = None) -> str:
    """The same arguments give the same token."""
    return Ticket(namespace_of(sandbox), name_of(sandbox), uid_of(sandbox), PURPOSE, 0, key_id, _NEVER).signed(
        ring, ring_key
    )
