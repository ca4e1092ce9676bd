"""The caller's own tenant."""

from fastapi import Request

from sandlot.models.tenants import QuotaInfo, TenantInfo
from sandlot_core.resources.objects import (
    GUARD_NAME,
    QUOTA,
    QUOTA_ENFORCED_ANNOTATION,
    Key,
    Object,
    annotations_of,
    name_of,
)
from sandlot_gateway.auth.context import Caller
from sandlot_gateway.server import routing

router = routing.router("/api/v1/tenant", "Tenant")


@router.get("")
async def read_tenant(caller: Caller, request: Request) -> TenantInfo:
    """Its limits, with its quota on a cluster and gVisor's version on one machine."""
    fleet = caller.fleet
    limits = fleet.usage[caller.namespace].limits.to_json()
    info = TenantInfo(namespace=caller.namespace, limits=limits, gvisor=fleet.gvisor)
    if fleet.is_on_cluster:
        quota = await fleet.store.fetch(Key(QUOTA, caller.namespace, GUARD_NAME))
        host, port = request.scope["server"]
        info.quota, info.gateway_address = _describe(quota) if quota else None, f"{host.removeprefix('::ffff:')}:{port}"
    return info


def _describe(quota: Object) -> QuotaInfo:
    enforced = {"true": True, "false": False}.get(annotations_of(quota).get(QUOTA_ENFORCED_ANNOTATION, ""))
    used = (quota.get("status") or {}).get("used") or {}
    return QuotaInfo(name=name_of(quota), hard=quota["spec"].get("hard") or {}, used=used, enforced=enforced)
