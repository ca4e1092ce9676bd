"""The settings of a fleet. On a cluster the chart writes them, and SANDLOT_CONFIG names the file."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from sandlot.errors import SetupError, describe_invalid
from sandlot.models.fields import Name, Request
from sandlot.models.hosts import Cidr
from sandlot.models.sandboxes import TemplateSpec

PROXY_PORT = 3128


class TenantConfig(Request):
    namespace: Name
    quota: dict[str, str] = Field(default_factory=dict)


class PodConfig(Request):
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: list[str] = Field(default_factory=list)
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: list[dict[str, Any]] = Field(default_factory=list)


class ProxyConfig(Request):
    allow_private: list[Cidr] = Field(default_factory=list)
    also_private: list[Cidr] = Field(default_factory=list)


class PackagesConfig(Request):
    pypi_url: str = ""
    npm_url: str = ""
    ca: str = ""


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

    @property
    def namespaces(self) -> list[str]:
        return [tenant.namespace for tenant in self.tenants]

    @classmethod
    def load(cls) -> "Config":
        if not (path := os.environ.get("SANDLOT_CONFIG")):
            raise SetupError("SANDLOT_CONFIG is not set. This command runs in the pods that Sandlot's chart installs.")
        try:
            return cls.model_validate_json(Path(path).read_bytes())
        except OSError as error:
            raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
        except ValidationError as error:
            raise SetupError(f"{path}: {describe_invalid(error.errors())}") from None
