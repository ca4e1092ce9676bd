"""Resources as plain dicts: their kinds, their labels, and the metadata that everything reads."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

Object = dict[str, Any]

API_VERSION = "sandlot.dev/v1alpha1"
TEMPLATE_LABEL = "sandlot.dev/template"
SANDBOX_LABEL = "sandlot.dev/sandbox"
"""A pod has it as an annotation, and as a label too unless the chart says otherwise."""
POOL_LABEL = "sandlot.dev/pool"
EXECUTION_LABEL = "sandlot.dev/execution"
EXPIRES_LABEL = "sandlot.dev/expires"
OWNER_PID_ANNOTATION = "sandlot.dev/owner-pid"
ONE_RUN_ANNOTATION = "sandlot.dev/one-run"
SHARED_LABEL = "sandlot.dev/shared"
"""Of a sandbox for runs with `isolation: namespace`. Its value names the pool."""
RESERVED_CPU_ANNOTATION = "sandlot.dev/reserved-cpu"
"""How much of its CPU limit a shared sandbox requests: `half` or `all`."""
QUOTA_ENFORCED_ANNOTATION = "sandlot.dev/enforced"
GUARD_NAME = "sandlot"
"""Of the ResourceQuota and the NetworkPolicy that each tenant gets."""


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    plural: str
    api_version: str = API_VERSION
    cached: bool = True
    short_name: str = ""

    @property
    def noun(self) -> str:
        """What the audit log calls one."""
        return self.short_name or self.name.lower()

    def new(self, namespace: str, name: str, metadata: Object | None = None, **parts: Any) -> Object:
        metadata = {"namespace": namespace, "name": name, **(metadata or {})}
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **parts}

    def key(self, resource: Object) -> "Key":
        return Key(self, resource["metadata"].get("namespace", ""), resource["metadata"]["name"])

    def as_owner(self, resource: Object) -> list[Object]:
        owner = {"apiVersion": self.api_version, "kind": self.name, "name": name_of(resource), "uid": uid_of(resource)}
        return [{**owner, "controller": True}]


class Key(NamedTuple):
    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}"


TEMPLATE = Kind("SandboxTemplate", "sandboxtemplates")
SANDBOX = Kind("Sandbox", "sandboxes")
SNAPSHOT = Kind("SandboxSnapshot", "sandboxsnapshots", short_name="snapshot")
EXECUTION = Kind("Execution", "executions")
RECEIPT = Kind("RunReceipt", "runreceipts", cached=False)
SECRET = Kind("Secret", "secrets", "v1", cached=False)
EVENT = Kind("Event", "events", "v1", cached=False)
POD = Kind("Pod", "pods", "v1")
QUOTA = Kind("ResourceQuota", "resourcequotas", "v1")
POLICY = Kind("NetworkPolicy", "networkpolicies", "networking.k8s.io/v1")


def name_of(resource: Object) -> str:
    return str(resource["metadata"]["name"])


def namespace_of(resource: Object) -> str:
    return str(resource["metadata"]["namespace"])


def uid_of(resource: Object) -> str:
    return str(resource["metadata"]["uid"])


def version_of(resource: Object) -> int:
    return int(resource["metadata"]["resourceVersion"])


def generation_of(resource: Object) -> int:
    return int(resource["metadata"]["generation"])


def labels_of(resource: Object) -> dict[str, str]:
    return resource["metadata"].get("labels") or {}


def annotations_of(resource: Object) -> dict[str, str]:
    return resource["metadata"].get("annotations") or {}


def selectors_of(resource: Object) -> dict[str, str]:
    """What the cache finds it by: its labels, and the name of its sandbox where that is only an annotation."""
    sandbox = annotations_of(resource).get(SANDBOX_LABEL)
    return {**labels_of(resource), SANDBOX_LABEL: sandbox} if sandbox else labels_of(resource)


def owner_of(resource: Object) -> str | None:
    return next((owner["uid"] for owner in resource["metadata"].get("ownerReferences") or ()), None)


def ends_with_its_creator(sandbox: Object) -> bool:
    marks = {*labels_of(sandbox), *annotations_of(sandbox)}
    return not marks.isdisjoint((EXECUTION_LABEL, ONE_RUN_ANNOTATION, OWNER_PID_ANNOTATION))


def is_shared(sandbox: Object) -> bool:
    return SHARED_LABEL in labels_of(sandbox)


def phase_of(resource: Object) -> str:
    return str((resource.get("status") or {}).get("phase", "Pending"))


def created_at(resource: Object) -> float:
    return latest_time_of(resource["metadata"]["creationTimestamp"])


def latest_time_of(stamp: str) -> float:
    """A timestamp is in whole seconds, so this is the latest moment that it can stand for."""
    return datetime.fromisoformat(stamp).timestamp() + 1


def timestamp(moment: float | None = None) -> str:
    return (datetime.fromtimestamp(moment, UTC) if moment else datetime.now(UTC)).strftime("%Y-%m-%dT%H:%M:%SZ")


def digest(value: object) -> str:
    """A hash of some JSON that is short enough for a label. A part that is unparsed counts by its bytes."""
    text = json.dumps(value, sort_keys=True, default=lambda unparsed: [hashlib.sha256(unparsed).hexdigest()])
    return hashlib.sha256(text.encode()).hexdigest()[:40]
