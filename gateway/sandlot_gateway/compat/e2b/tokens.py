"""E2B's access tokens, which are tickets to one sandbox.

A signed URL names neither its sandbox nor its token. So a sandbox has a mark for each of its tokens, from which any
replica can make that token again. A mark holds two ids and no secret.
"""

from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import SANDBOX, Object, annotations_of, name_of, namespace_of, timestamp, uid_of
from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.auth.tickets import Ticket

PURPOSE = "e2b"
# The SDKs never renew one. It ends with its sandbox or its API key.
_NEVER = 2**32
_MARK = "e2b.sandlot.dev/"
_MAX_MARKS = 16


async def issue(caller: Tenant, sandbox: Object) -> str:
    if not (mark := mark_for(caller)).keys() <= set(marks_of(sandbox)):
        unused = {name for name in annotations_of(sandbox) if name.startswith(_MARK)} - set(marks_of(sandbox))
        await caller.fleet.store.patch(SANDBOX, sandbox, {"metadata": {"annotations": dict.fromkeys(unused) | mark}})
    return _token(sandbox, next(iter(mark)), caller.fleet.ring)


def mark_for(caller: Tenant) -> dict[str, str]:
    """An annotation. A sandbox that is created with it saves `issue` a write."""
    return {f"{_MARK}{caller.key_id}.{caller.fleet.ring.current}": timestamp()}


def marks_of(sandbox: Object) -> list[str]:
    """The newest ones."""
    dated = sorted((when, name) for name, when in annotations_of(sandbox).items() if name.startswith(_MARK))
    return [name for _, name in dated[-_MAX_MARKS:]]


def issued(sandbox: Object, ring: KeyRing) -> list[str]:
    return [_token(sandbox, mark, ring) for mark in marks_of(sandbox)]


def first_of(caller: Tenant, sandbox: Object) -> str:
    """The caller's oldest token that still works, or the one that it would be issued. A rotation does not change it."""
    ring = caller.fleet.ring
    own = {f"{_MARK}{caller.key_id}.{ring_key}" for ring_key in ring.ids}
    return _token(sandbox, next(mark for mark in (*marks_of(sandbox), *mark_for(caller)) if mark in own), ring)


def _token(sandbox: Object, mark: str, ring: KeyRing) -> str:
    key_id, _, ring_key = mark.removeprefix(_MARK).rpartition(".")
    return token_for(sandbox, key_id, ring, ring_key)


def token_for(sandbox: Object, key_id: str, ring: KeyRing, ring_key: str | None = None) -> str:
    """The same arguments give the same token."""
    return Ticket(namespace_of(sandbox), name_of(sandbox), uid_of(sandbox), PURPOSE, 0, key_id, _NEVER).signed(
        ring, ring_key
    )
