"""Ask for a paused sandbox to run again.

The request is a number in an annotation, which the status repeats once it has been acted on. So all who ask at once
write the same thing, and each can tell its own answer from an earlier one.
"""

from sandlot_core.resources.objects import SANDBOX, Object, annotations_of
from sandlot_core.store.base import Store

_ANNOTATION = "sandlot.dev/wake"


def wakes_asked(sandbox: Object) -> int:
    given = annotations_of(sandbox).get(_ANNOTATION, "")
    return max(int(given) if given.isdecimal() and len(given) < 16 else 0, _wakes_answered(sandbox))


def is_being_woken(sandbox: Object) -> bool:
    return wakes_asked(sandbox) > _wakes_answered(sandbox)


async def wake(store: Store, sandbox: Object) -> Object:
    """Raises `Conflict` if it has changed since it was read."""
    if is_being_woken(sandbox) and not sandbox["spec"].get("paused"):
        return sandbox
    patch: Object = {"metadata": {"annotations": {_ANNOTATION: str(_wakes_answered(sandbox) + 1)}}}
    if sandbox["spec"].get("paused"):
        patch["spec"] = {"paused": False}
    return await store.patch(SANDBOX, sandbox, patch, unchanged=True)


def _wakes_answered(sandbox: Object) -> int:
    return int((sandbox.get("status") or {}).get("wakes") or 0)
