"""The egress proxy's metrics."""

from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from sandlot_core.metrics import REGISTRY

DECISIONS = Counter("sandlot_egress_decisions", "What the proxy did.", ["tenant", "outcome"], registry=REGISTRY)
CONNECTIONS = Gauge("sandlot_egress_connections", "Sandboxes' open connections.", ["tenant"], registry=REGISTRY)


def start_at_zero(tenants: Iterable[str]) -> None:
    for tenant in tenants:
        CONNECTIONS.labels(tenant)
        for outcome in ("allowed", "refused", "failed", "cut"):
            DECISIONS.labels(tenant, outcome)
