"""The operator's metrics, from the changes in its cache and from its state when it is scraped.

They last as long as a controller acts, so a replica that stands by says only that it does.
"""

import collections
import time
from collections.abc import Iterator, Sequence

from prometheus_client import Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sandlot.models.sandboxes import DEFAULT_TEMPLATE, Phase
from sandlot_core.metrics import OTHER, REGISTRY, RESULT_STATUSES, status_label
from sandlot_core.resources.causes import Cause, cause_of
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import (
    EXECUTION,
    SANDBOX,
    SNAPSHOT,
    TEMPLATE,
    Key,
    Kind,
    Object,
    namespace_of,
    phase_of,
    uid_of,
)
from sandlot_core.store.cache import Cache
from sandlot_operator.controller.work_queue import WorkQueue
from sandlot_operator.pools.reconciler import Pools
from sandlot_operator.reconcilers.tenants import TENANT
from sandlot_operator.snapshots.shares import Shares

MAX_TEMPLATES = 32
"""How many of a tenant's templates get series of their own. Its admins can make any number."""
_FINISHED = ("Succeeded", "Failed")
_STARTS = ("warm", "cold")
_LEADER = Gauge("sandlot_operator_leader", "1 while this operator leads and reconciles.", registry=REGISTRY)


class OperatorMetrics(Collector):
    def __init__(self, cache: Cache, namespaces: Sequence[str], pools: Pools, queue: WorkQueue, shares: Shares) -> None:
        self._cache = cache
        self._namespaces = namespaces
        self._pools = pools
        self._queue = queue
        self._shares = shares
        self._named: collections.defaultdict[str, set[str]] = collections.defaultdict(set)
        # By UID. A creationTimestamp has whole seconds only, so a claim is timed from our first sight of it.
        self._pending_since: dict[str, float] = {}
        self._claims = Histogram(
            "sandlot_claim_duration_seconds",
            "From the operator's first sight of a Sandbox until it is Running.",
            ["tenant", "template", "start"],
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 180),
            registry=None,
        )
        self._executions = Counter(
            "sandlot_executions", "Executions that have finished.", ["tenant", "outcome"], registry=None
        )
        # Prometheus sees no increase in a series that is born at 1.
        for namespace in namespaces:
            for status in RESULT_STATUSES:
                self._executions.labels(namespace, status)

    def start(self) -> None:
        self._cache.listen(self._changed)
        REGISTRY.register(self)
        _LEADER.set(1)

    def stop(self) -> None:
        _LEADER.set(0)
        REGISTRY.unregister(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._pool_depths()
        yield from self._sandboxes()
        yield from self._snapshot_storage()
        yield self._queue_depth()
        yield from self._claims.collect()
        yield from self._executions.collect()

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if old and new and uid_of(old) != uid_of(new):
            self._changed(kind, old, None)
            old = None
        if kind is SANDBOX:
            self._time_claim(old, new)
        elif kind is TEMPLATE and old and not new:
            self._forget(TEMPLATE.key(old))
        elif kind is EXECUTION and old and new and phase_of(new) in _FINISHED and phase_of(old) not in _FINISHED:
            outcome = new["status"].get("outcome") or {}
            self._executions.labels(namespace_of(new), status_label(outcome.get("status"))).inc()

    def _time_claim(self, old: Object | None, new: Object | None) -> None:
        if new and state_of(new).is_pending:
            if not old:
                self._pending_since[uid_of(new)] = time.monotonic()
            return
        since = self._pending_since.pop(uid_of(old), None) if old else None
        if since is not None and new and state_of(new).is_up:
            template = Key(TEMPLATE, namespace_of(new), (new.get("spec") or {}).get("template", DEFAULT_TEMPLATE))
            start = "warm" if new["status"].get("warmStart") else "cold"
            self._claims.labels(template.namespace, self._label(template), start).observe(time.monotonic() - since)

    def _label(self, template: Key) -> str:
        named = self._named[template.namespace]
        if template.name not in named:
            if len(named) >= MAX_TEMPLATES or not self._cache.get(template):
                return OTHER
            named.add(template.name)
            for start in _STARTS:
                self._claims.labels(template.namespace, template.name, start)
        return template.name

    def _forget(self, template: Key) -> None:
        if template.name in (named := self._named[template.namespace]):
            named.remove(template.name)
            for start in _STARTS:
                self._claims.remove(template.namespace, template.name, start)

    def _pool_depths(self) -> Iterator[Metric]:
        pools: collections.defaultdict[tuple[str, str], list[Key]] = collections.defaultdict(list)
        for namespace in self._namespaces:
            for template in map(TEMPLATE.key, self._cache.all(TEMPLATE, namespace)):
                pools[namespace, self._label(template)].append(template)
        names = ["tenant", "template"]
        ready = GaugeMetricFamily("sandlot_pool_ready", "Warm machines whose guest answers.", labels=names)
        wanted = GaugeMetricFamily("sandlot_pool_wanted", "`warm`, and what demand adds to it.", labels=names)
        for labels, templates in pools.items():
            ready.add_metric(labels, sum(map(self._pools.ready, templates)))
            wanted.add_metric(labels, sum(map(self._pools.wanted, templates)))
        yield from (ready, wanted)

    def _sandboxes(self) -> Iterator[Metric]:
        by_phase = GaugeMetricFamily("sandlot_sandboxes", "Sandboxes.", labels=["tenant", "phase"])
        waiting = GaugeMetricFamily(
            "sandlot_sandboxes_waiting_for_quota", "Sandboxes that do not fit the quota.", labels=["tenant"]
        )
        for namespace in self._namespaces:
            sandboxes = self._cache.all(SANDBOX, namespace)
            counts = collections.Counter(state_of(each).phase for each in sandboxes)
            for phase in Phase:
                by_phase.add_metric([namespace, phase.value], counts[phase])
            waiting.add_metric([namespace], sum(cause_of(each) is Cause.QUOTA_EXCEEDED for each in sandboxes))
        yield from (by_phase, waiting)

    def _snapshot_storage(self) -> Iterator[Metric]:
        used = GaugeMetricFamily("sandlot_snapshot_bytes", "In use in the store of snapshots.", labels=["tenant"])
        allowed = GaugeMetricFamily("sandlot_snapshot_share_bytes", "The share of that store.", labels=["tenant"])
        for namespace, share in self._shares.of_tenants.items():
            used.add_metric([namespace], self._shares.used(namespace))
            allowed.add_metric([namespace], share.usual)
        yield from (used, allowed)

    def _queue_depth(self) -> Metric:
        depth = GaugeMetricFamily(
            "sandlot_work_queue_depth", "Resources that wait for a reconciler or a retry, or have one.", labels=["kind"]
        )
        counts = collections.Counter(key.kind for key in self._queue.unfinished())
        for kind in (TENANT, TEMPLATE, SANDBOX, SNAPSHOT, EXECUTION):
            depth.add_metric([kind.name], counts[kind])
        return depth
