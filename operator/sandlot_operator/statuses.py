"""Write a status only when it has changed, with an Event and an audit line for each new reason."""

from sandlot.models.sandboxes import Condition, Status
from sandlot_core import audit
from sandlot_core.resources.objects import Kind, Object, name_of, namespace_of, timestamp
from sandlot_core.store.base import Store

_QUIET = {"Starting", "Filling", "PoolFull", "WaitingForSandbox", "WaitingForSource"}
_NORMAL = {"BuildingRuntime", "Running", "Succeeded", "Cancelled", "Pausing", "Paused", "Idle", "Stopped", "Resuming"}
_MAX_MESSAGE = 1024


class ReconcileError(Exception):
    """Why a resource does not match its spec, for its condition. Unless it is `final`, it is tried again."""

    def __init__(self, reason: str, message: str, *, final: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.final = final


def condition(resource: Object, kind: str, holds: bool, reason: str, message: str) -> list[Condition]:
    """A resource's conditions: it has just the one."""
    before: Object = next(iter((resource.get("status") or {}).get("conditions") or ()), {})
    return [
        Condition(
            type=kind,
            status=str(holds),
            reason=reason,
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
    if status.reason not in _QUIET and status.reason != Status.model_validate(before).reason:
        store.record_event(kind, resource, status.reason, status.message, warning=status.reason not in _NORMAL)
        names = {"sandbox": after.get("sandbox"), kind.name.lower(): name_of(resource)}
        secrets = (resource.get("spec") or {}).get("secrets")
        audit.record("status", tenant=namespace_of(resource), **names, outcome=status.reason, secrets=secrets)
