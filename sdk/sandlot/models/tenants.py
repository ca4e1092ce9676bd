"""What a key's tenant may use."""

from pydantic import Field

from sandlot.models.fields import Model


class QuotaInfo(Model):
    """A ResourceQuota."""

    name: str
    hard: dict[str, str] = Field(default_factory=dict)
    used: dict[str, str] = Field(default_factory=dict)
    enforced: bool | None = None
    """Whether the API server refused a pod past it, when the operator tried. Null if it has not."""


class GvisorInfo(Model):
    """The runsc that starts sandboxes."""

    version: str
    platform: str
    """How it intercepts system calls: `systrap` or `ptrace`."""


class TenantInfo(Model):
    namespace: str
    limits: dict[str, int | str] = Field(default_factory=dict)
    quota: QuotaInfo | None = None
    """Only on a cluster."""
    gateway_address: str | None = None
    """Where this replica listens inside the cluster, which no sandbox should reach."""
    gvisor: GvisorInfo | None = None
    """Only on one machine. On a cluster each node has its own."""
