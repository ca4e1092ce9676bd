"""The gateway's metrics: counts from each request's audit line, and gauges from what each tenant is using."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sandlot_core.audit import Fact
from sandlot_core.metrics import REGISTRY, RESULT_STATUSES, status_label
from sandlot_gateway.limits.usage import Usage

_REQUESTS = Counter(
    "sandlot_requests", "Requests and WebSockets that have ended.", ["tenant", "action", "status"], registry=REGISTRY
)
# With no tenant, which would multiply its many series.
_DURATIONS = Histogram(
    "sandlot_request_duration_seconds",
    "From a request's headers to the end of its reply.",
    ["action"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300),
    registry=REGISTRY,
)
_RUNS = Counter("sandlot_runs", "Calls that saw a run end, by its status.", ["tenant", "status"], registry=REGISTRY)
_REFUSALS = Counter(
    "sandlot_limit_refusals", "Requests that a tenant's limit refused.", ["tenant", "limit"], registry=REGISTRY
)


def count_request(line: Mapping[str, Fact], seconds: float) -> None:
    tenant, action = line.get("tenant") or "", line.get("action") or "none"
    _REQUESTS.labels(tenant, action, _status(line)).inc()
    _DURATIONS.labels(action).observe(seconds)
    if run := line.get("run"):
        _RUNS.labels(tenant, status_label(run)).inc()
    if limit := line.get("limit"):
        _REFUSALS.labels(tenant, limit).inc()


def _status(line: Mapping[str, Fact]) -> str:
    if not (status := line.get("status")):
        return "none"
    # A preview's status is the sandbox's choice.
    return f"{str(status)[0]}xx" if line.get("action") == "visit_preview" else str(status)


class _InUse(Collector):
    def __init__(self, usage: Mapping[str, Usage]) -> None:
        self._usage = usage

    def collect(self) -> Iterator[Metric]:
        calls = GaugeMetricFamily("sandlot_calls_in_progress", "HTTP requests being served.", labels=["tenant"])
        sockets = GaugeMetricFamily("sandlot_websockets", "Open WebSockets.", labels=["tenant"])
        buffered = GaugeMetricFamily("sandlot_buffered_bytes", "What counts against `buffers`.", labels=["tenant"])
        for tenant, usage in self._usage.items():
            calls.add_metric([tenant], usage.in_use("calls"))
            sockets.add_metric([tenant], usage.in_use("connections"))
            buffered.add_metric([tenant], usage.budget.used)
        yield from (calls, sockets, buffered)


@contextmanager
def exporting(usage: Mapping[str, Usage]) -> Iterator[None]:
    # Prometheus sees no increase in a series that is born at 1.
    for tenant in usage:
        for status in RESULT_STATUSES:
            _RUNS.labels(tenant, status)
    REGISTRY.register(collector := _InUse(usage))
    try:
        yield
    finally:
        REGISTRY.unregister(collector)
