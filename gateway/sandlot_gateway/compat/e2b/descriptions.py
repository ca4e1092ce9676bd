"""A sandbox, as E2B's control plane shows it."""

import math
from typing import Any

from sandlot.models.fields import amount
from sandlot_core.resources.objects import Object
from sandlot_core.resources.origins import origin_of
from sandlot_gateway.auth.context import Tenant
from sandlot_gateway.compat.e2b import hosts, lifetimes
from sandlot_gateway.compat.e2b.network import Rules
from sandlot_gateway.compat.e2b.settings import Settings
from sandlot_gateway.services.sandbox_changes import user_labels
from sandlot_gateway.services.sandboxes import describe

# The SDKs choose their features by it.
ENVD_VERSION = "0.6.4"
_NEVER = "2200-01-01T00:00:00Z"
Reply = dict[str, Any]


def detail(caller: Tenant, sandbox: Object) -> Reply:
    info, settings = describe(sandbox), Settings.of(sandbox)
    limits = {name: amount(info.resources.get(name, "0")) for name in ("cpu", "memory", "disk")}
    is_paused, pauses = lifetimes.is_paused(sandbox), info.on_expiry == "pause"
    sandbox_id, domain = hosts.id_and_domain(caller, sandbox)
    incoming = {"allowPublicTraffic": hosts.is_public(sandbox)} if caller.fleet.preview_domain else {}
    return {
        "sandboxID": sandbox_id,
        "templateID": template_id(sandbox),
        "clientID": "sandlot",
        "envdVersion": ENVD_VERSION,
        "domain": domain,
        "state": "paused" if is_paused else "running",
        "startedAt": info.created_at,
        "endAt": info.expires_at or _NEVER,
        "expiresAt": info.expires_at if is_paused and not pauses else None,
        "pausedRetentionSeconds": None,
        "cpuCount": math.ceil(limits["cpu"]),
        "memoryMB": int(limits["memory"]) // 2**20,
        "diskSizeMB": int(limits["disk"]) // 2**20,
        "metadata": metadata(sandbox),
        "allowInternetAccess": bool(info.network and info.network.allow),
        "network": Rules.of(info.network).model_dump(by_alias=True) | incoming,
        "lifecycle": {
            "onTimeout": "pause" if pauses else "kill",
            "autoResume": bool(settings and settings.auto_resume),
        },
        **({"pauseMode": "filesystem"} if is_paused else {}),
    }


def template_id(sandbox: Object) -> str:
    settings, spec = Settings.of(sandbox), sandbox["spec"]
    return settings.template_id if settings else str(spec.get("snapshot") or origin_of(sandbox).template)


def metadata(sandbox: Object) -> dict[str, str]:
    settings = Settings.of(sandbox)
    return (settings.metadata if settings else {}) | user_labels(sandbox)
