"""The cluster's own addresses, which may look public: its Services', its pods' and its nodes'."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network

from sandlot_core.resources.objects import Kind, Object
from sandlot_core.store.base import Missing
from sandlot_core.store.cache import Cache
from sandlot_core.store.kubernetes import KubernetesStore

NODE = Kind("Node", "nodes", "v1")
SERVICE_CIDR = Kind("ServiceCIDR", "servicecidrs", "networking.k8s.io/v1")
_log = logging.getLogger(__name__)


async def served_kinds(store: KubernetesStore) -> list[Kind]:
    """The kinds to watch. Kubernetes has ServiceCIDRs from 1.33."""
    try:
        await store.relist(SERVICE_CIDR, "")
    except Missing:
        _log.warning("This cluster does not publish its Service range. If it is not private, set proxy.alsoPrivate.")
        return [NODE]
    return [NODE, SERVICE_CIDR]


class ClusterRanges:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._networks: set[IPv4Network | IPv6Network] | None = None
        cache.listen(self._changed)

    def __iter__(self) -> Iterator[IPv4Network | IPv6Network]:
        if self._networks is None:
            resources = (resource for kind in (NODE, SERVICE_CIDR) for resource in self._cache.all(kind, ""))
            self._networks = {network for resource in resources for network in _networks_of(resource)}
        return iter(self._networks)

    def _changed(self, kind: Kind, _old: Object | None, _new: Object | None) -> None:
        if kind in (NODE, SERVICE_CIDR):
            self._networks = None


def _networks_of(resource: Object) -> Iterator[IPv4Network | IPv6Network]:
    spec, status = resource.get("spec") or {}, resource.get("status") or {}
    addresses = (entry["address"] for entry in status.get("addresses") or ())
    for text in (*(spec.get("cidrs") or ()), *(spec.get("podCIDRs") or ()), *addresses):
        with suppress(ValueError):  # A node's names are among its addresses.
            yield ip_network(text, strict=False)
