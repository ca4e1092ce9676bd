"""Delete or pause a sandbox whose ttlSeconds have passed, and delete a shared one that has failed."""

import time

from sandlot_core.guests.link import status_of
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import SANDBOX, Object, latest_time_of
from sandlot_core.store.base import Store

_READING_SECONDS = 3


async def expire(store: Store, sandbox: Object) -> Object | None:
    """What is left of it. Raises `Conflict` if it has changed, since it may have been given more time."""
    has_files = state_of(sandbox) not in (State.STARTING, State.FAILED)
    kept = None
    if sandbox["spec"].get("onExpiry") == "pause" and has_files:
        # With no ttlSeconds, a pause that fails is tried again, and nothing deletes it meanwhile.
        kept = await store.patch(SANDBOX, sandbox, {"spec": {"paused": True, "ttlSeconds": None}}, unchanged=True)
    else:
        await store.delete(SANDBOX, sandbox, unchanged=True)
    message = f"its ttlSeconds have passed{', so it is being paused' if kept else ''}."
    store.record_event(SANDBOX, sandbox, Cause.EXPIRED, message, warning=False)
    return kept


async def delete_once_read(store: Store, failed: Object) -> float | None:
    """Gateways read the cause first, for the run that was in it. Returns the seconds that are left for that."""
    since = status_of(failed).conditions[0].last_transition_time
    if since and (left := latest_time_of(since) + _READING_SECONDS - time.time()) > 0:
        return left
    await store.delete(SANDBOX, failed)
    return None
