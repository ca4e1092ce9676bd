"""Why a resource is as it is. A cause's value is the `reason` in its condition and its Events."""

from enum import StrEnum

from sandlot.models.sandboxes import HOPELESS_REASONS
from sandlot_core.resources.objects import Object


class Cause(StrEnum):
    # The usual course of a Sandbox.
    STARTING = "Starting"
    BUILDING_RUNTIME = "BuildingRuntime"
    PULLING_IMAGE = "PullingImage"
    WAITING_FOR_SOURCE = "WaitingForSource"
    RESUMING = "Resuming"
    RUNNING = "Running"
    PAUSING = "Pausing"
    PAUSED = "Paused"
    IDLE = "Idle"
    STOPPED = "Stopped"
    EXPIRED = "Expired"

    # Its spec cannot be met.
    INVALID_SPEC = "InvalidSpec"
    EXCEEDS_TEMPLATE = "ExceedsTemplate"
    TEMPLATE_NOT_FOUND = "TemplateNotFound"
    SECRET_NOT_FOUND = "SecretNotFound"
    SECRET_UNUSABLE = "SecretUnusable"
    SOURCE_NOT_FOUND = "SourceNotFound"
    SOURCE_FAILED = "SourceFailed"
    CHANGE_NOT_APPLIED = "ChangeNotApplied"

    # Its machine does not start.
    QUOTA_EXCEEDED = "QuotaExceeded"
    NO_ROOM = "NoRoom"
    POD_REFUSED = "PodRefused"
    RUNTIME_CLASS_MISSING = "RuntimeClassMissing"
    IMAGE_UNAVAILABLE = "ImageUnavailable"
    NETWORK_NOT_ISOLATED = "NetworkNotIsolated"
    PROXY_UNREACHABLE = "ProxyUnreachable"
    NOT_ISOLATED = "NotIsolated"
    IMAGE_INCOMPATIBLE = "ImageIncompatible"
    PRELOAD_FAILED = "PreloadFailed"

    # Its machine has ended.
    EXITED = "Exited"
    OUT_OF_MEMORY = "OutOfMemory"
    EVICTED = "Evicted"
    POD_DELETED = "PodDeleted"
    UNRESPONSIVE = "Unresponsive"

    # Its files cannot be saved or restored.
    PAUSE_FAILED = "PauseFailed"
    IN_USE = "InUse"
    SNAPSHOT_FAILED = "SnapshotFailed"
    SNAPSHOT_STORE_FAILED = "SnapshotStoreFailed"
    SNAPSHOT_DAMAGED = "SnapshotDamaged"
    SNAPSHOT_KEY_MISSING = "SnapshotKeyMissing"
    RESTORE_FAILED = "RestoreFailed"

    # A named snapshot.
    SAVING = "Saving"
    STORED = "Stored"

    # A template's pool.
    FILLING = "Filling"
    POOL_FULL = "PoolFull"

    # An Execution.
    WAITING_FOR_SANDBOX = "WaitingForSandbox"
    SANDBOX_NOT_FOUND = "SandboxNotFound"
    SANDBOX_FAILED = "SandboxFailed"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    TIMEOUT = "Timeout"
    CANCELLED = "Cancelled"
    KILLED = "Killed"
    LOST = "Lost"

    # What a reader concludes.
    NEW = "New"
    DELETED = "Deleted"
    UNKNOWN = "Unknown"

    @classmethod
    def parse(cls, reason: str) -> "Cause":
        """Another release may have stored a reason that this one does not have."""
        try:
            return cls(reason)
        except ValueError:
            return cls.UNKNOWN


NO_CAPACITY = frozenset({Cause.QUOTA_EXCEEDED, Cause.NO_ROOM})
NEEDS_INTERVENTION = frozenset(map(Cause, HOPELESS_REASONS))
"""A Pending sandbox with one of these will not start until somebody changes the cluster."""


def cause_of(resource: Object) -> Cause:
    conditions = (resource.get("status") or {}).get("conditions")
    return Cause.parse(conditions[0].get("reason")) if conditions else Cause.NEW
