"""Delete or pause a sandbox whose ttlSeconds have passed."""

from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import SANDBOX, Object
from sandlot_core.store.base import Store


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
