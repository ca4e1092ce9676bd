"""The settings of a fleet. On a cluster the chart writes them, and SANDLOT_CONFIG names the file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from sandlot.errors import SetupError, describe_invalid
from sandlot.models.fields import Disk, Name, Request
from sandlot.models.hosts import Cidr
from sandlot.models.sandboxes import TemplateSpec

PROXY_PORT = 3128
FORBIDDEN_PROXY_PORT = 3129
"""The proxy's Service answers there too, but not to a pod for which NetworkPolicy holds."""
SNAPSHOTS_PORT = 8082


Count = Annotated[int, Field(ge=1)]


class TenantLimits(Request):
    """What one tenant may use of a gateway or a proxy. Each replica counts separately, except for what is stored."""

    body_size: Disk = "32Mi"
    # The JSON parser takes no more.
    json_depth: Annotated[int, Field(ge=8, le=200)] = 200
    calls: Count = 1000
    connections: Count = 500
    egress_connections: Count = 2000
    requests_per_second: Count = 500
    burst: Count = 2000
    buffers: Disk = "256Mi"
    # Each also takes memory in the pod that serves the volume, which all tenants need.
    decryptions: Count = 4
    sandboxes: Count = 5000
    executions: Count = 30_000
    snapshots: Count = 1000
    stored: Disk = "256Mi"
    snapshot_storage: Disk | None = None
    """Its share of the store of snapshots. By default, an equal part of a volume, and no limit in a bucket."""


class TenantConfig(Request):
    namespace: Name
    quota: dict[str, str] = Field(default_factory=dict)
    limits: TenantLimits = Field(default_factory=TenantLimits)
    templates: dict[Name, TemplateSpec] | None = None
    """In place of the fleet's."""


class PodConfig(Request):
    check_image: str = ""
    """Sandlot's own image, for the init container that makes the home folder and checks the network."""
    name_label: bool = True
    grace_seconds: Count = 60
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: list[str] = Field(default_factory=list)
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[dict[str, Any]] = Field(default_factory=list)


class ProxyConfig(Request):
    allow_private: list[Cidr] = Field(default_factory=list)
    also_private: list[Cidr] = Field(default_factory=list)
    ca: str = ""


class PackagesConfig(Request):
    pypi_url: str = ""
    npm_url: str = ""
    apt_urls: dict[str, str] = Field(default_factory=dict)
    ca: str = ""


class SnapshotsConfig(Request):
    url: str = ""
    endpoint: str = ""
    region: str = ""
    volume: bool = False
    """Whether the release has the Deployment that serves a volume."""


class Config(Request):
    version: Literal[1] = 1
    namespace: Name
    """Where Sandlot's own pods and Secrets are."""
    runtime_class_name: str = "gvisor"
    tenants: list[TenantConfig]
    templates: dict[Name, TemplateSpec] = Field(default_factory=dict)
    pods: PodConfig = Field(default_factory=PodConfig)
    proxy: ProxyConfig = Field(default_factory=ProxyConfig)
    packages: PackagesConfig = Field(default_factory=PackagesConfig)
    snapshots: SnapshotsConfig = Field(default_factory=SnapshotsConfig)
    allow_unenforced_network_policy: bool = False
    drain_seconds: Annotated[int, Field(ge=0)] = 20
    max_connections: Count = 10_000

    def templates_of(self, namespace: str) -> dict[str, TemplateSpec]:
        own = next(tenant.templates for tenant in self.tenants if tenant.namespace == namespace)
        return self.templates if own is None else own

    @property
    def namespaces(self) -> list[str]:
        return [tenant.namespace for tenant in self.tenants]

    @classmethod
    def load(cls) -> "Config":
        if not (path := os.environ.get("SANDLOT_CONFIG")):
            raise SetupError("SANDLOT_CONFIG is not set. This command runs in the pods that Sandlot's chart installs.")
        try:
            return cls.parse(Path(path).read_bytes(), path)
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}.") from None

    @classmethod
    def parse(cls, text: bytes | str, source: str) -> "Config":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise SetupError(f"{source}: {describe_invalid(error.errors())}") from None
