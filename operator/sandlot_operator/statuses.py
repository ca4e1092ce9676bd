"""Write a status only when it has changed, with an Event and an audit line for each new reason."""

from sandlot.models.sandboxes import Condition, Status
from sandlot_core import audit
from sandlot_core.resources.causes import Cause, cause_of
from sandlot_core.resources.credentials import secrets_named
from sandlot_core.resources.objects import Kind, Object, name_of, namespace_of, timestamp
from sandlot_core.store.base import Store

_NO_EVENT = {Cause.STARTING, Cause.WAITING_FOR_SOURCE, Cause.FILLING, Cause.POOL_FULL, Cause.WAITING_FOR_SANDBOX}
_NORMAL_EVENT = {
    Cause.BUILDING_RUNTIME,
    Cause.PULLING_IMAGE,
    Cause.RUNNING,
    Cause.PAUSING,
    Cause.PAUSED,
    Cause.IDLE,
    Cause.STOPPED,
    Cause.RESUMING,
    Cause.SAVING,
    Cause.STORED,
    Cause.SUCCEEDED,
    Cause.CANCELLED,
}
_MAX_MESSAGE = 1024


class ReconcileError(Exception):
    """Why a resource does not match its spec, for its condition. Unless it is `final`, it is tried again."""

    def __init__(self, cause: Cause, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.cause = cause
        self.message = message
        self.final = final


def condition(resource: Object, kind: str, holds: bool, cause: Cause, message: str) -> list[Condition]:
    """A resource's conditions: it has just the one."""
    before: Object = next(iter((resource.get("status") or {}).get("conditions") or ()), {})
    return [
        Condition(
            type=kind,
            status=str(holds),
            reason=cause.value,
            message="".join(letter if letter.isprintable() else " " for letter in message[:_MAX_MESSAGE]),
            last_transition_time=before["lastTransitionTime"] if before.get("status") == str(holds) else timestamp(),
            observed_generation=resource["metadata"]["generation"],
        )
    ]


async def report(store: Store, kind: Kind, resource: Object, status: Status) -> None:
    before = resource.get("status") or {}
    if (after := status.to_json()) == before:
        return
    await store.update_status(kind, resource, after)
    cause = Cause.parse(status.reason)
    if cause not in _NO_EVENT and cause is not cause_of(resource):
        store.record_event(kind, resource, status.reason, status.message, warning=cause not in _NORMAL_EVENT)
        names = {"sandbox": after.get("sandbox"), kind.noun: name_of(resource)}
        spec = resource.get("spec") or {}
        grants = {"secrets": spec.get("secrets"), "credentials": secrets_named(spec.get("credentials"))}
        audit.record("status", tenant=namespace_of(resource), **names, outcome=status.reason, **grants)
