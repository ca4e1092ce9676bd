"""Read what a resource has in the store of snapshots. A SandboxSnapshot's may be older than its spec asks for."""

import json

from sandlot.models.snapshots import SnapshotStatus
from sandlot_core.resources.objects import SANDBOX, SNAPSHOT, Object, generation_of

OWNERS = (SANDBOX, SNAPSHOT)
"""The kinds whose statuses keep an object in the store."""


def object_named_by(owner: Object | None) -> str | None:
    name: str | None = (((owner or {}).get("status") or {}).get("snapshot") or {}).get("name")
    return name


def snapshot_status(resource: Object) -> SnapshotStatus:
    return SnapshotStatus.model_validate(resource.get("status") or {})


def stored_spec(resource: Object) -> Object | None:
    """The spec of its content. None if it has none yet."""
    text = (resource.get("status") or {}).get("appliedSpec")
    return json.loads(text) if text else None


def is_observed(resource: Object) -> bool:
    """Whether its reason is about its present spec."""
    conditions = (resource.get("status") or {}).get("conditions")
    return bool(conditions and conditions[0].get("observedGeneration") == generation_of(resource))
