"""Join the reconcilers to the cache: which change wakes which of them."""

from sandlot_core.config import Config
from sandlot_core.resources.objects import (
    EXECUTION,
    POLICY,
    POOL_LABEL,
    QUOTA,
    SANDBOX,
    SANDBOX_LABEL,
    SNAPSHOT,
    TEMPLATE,
    Key,
    Kind,
    Object,
    namespace_of,
    selectors_of,
)
from sandlot_core.resources.snapshots import OWNERS
from sandlot_core.snapshots.stores.base import SnapshotStore
from sandlot_core.store.base import Store
from sandlot_operator.controller.metrics import OperatorMetrics
from sandlot_operator.controller.work_queue import Reconcile, WorkQueue
from sandlot_operator.machines.base import Machines
from sandlot_operator.pools.reconciler import Pools
from sandlot_operator.reconcilers.executions import Executions
from sandlot_operator.reconcilers.liveness import Liveness
from sandlot_operator.reconcilers.named_snapshots import NamedSnapshots
from sandlot_operator.reconcilers.sandboxes.quota_queues import QuotaQueues
from sandlot_operator.reconcilers.sandboxes.reconciler import Sandboxes
from sandlot_operator.reconcilers.sandboxes.sources import Sources
from sandlot_operator.reconcilers.sandboxes.specs import Specs
from sandlot_operator.reconcilers.tenants import TENANT, Tenants
from sandlot_operator.snapshots.transfers import SWEEP, Snapshots


class Controller:
    def __init__(self, store: Store, machines: Machines, config: Config, snapshots: SnapshotStore) -> None:
        self._store = store
        self._machines = machines
        self._config = config
        self._queue = WorkQueue(lambda key: self._reconcilers[key.kind](key))
        self._executions = Executions(store, machines.ring, self._queue.add)
        self._pools = pools = Pools(store, machines, self._queue.add)
        self._quota_queues = QuotaQueues(self._queue.add)
        self._snapshots = Snapshots(snapshots, store, machines.ring, config.tenants, self._queue.add)
        self._metrics = OperatorMetrics(store.cache, config.namespaces, pools, self._queue, self._snapshots.shares)
        tenants = Tenants(store, machines, config)
        specs, sources = Specs(store, machines, tenants), Sources(store, machines.ring, self._snapshots)
        self._reconcilers: dict[Kind, Reconcile] = {
            TENANT: tenants.reconcile,
            TEMPLATE: pools.reconcile,
            SANDBOX: Sandboxes(store, machines, specs, pools, self._quota_queues, self._snapshots, sources).reconcile,
            SNAPSHOT: NamedSnapshots(store, sources).reconcile,
            SWEEP: self._snapshots.sweep,
            EXECUTION: self._executions.reconcile,
            machines.kind: Liveness(machines).reconcile,
        }

    async def start(self) -> None:
        """The cache must be whole by now."""
        self._metrics.start()
        self._store.cache.listen(self._changed)
        for namespace in self._config.namespaces:
            self._queue.add(Key(TENANT, namespace, namespace))
            self._queue.add(Key(SWEEP, namespace, ""))
            for kind in (TEMPLATE, SANDBOX, SNAPSHOT, EXECUTION, self._machines.kind):
                for resource in self._store.cache.all(kind, namespace):
                    self._changed(kind, None, resource)
        self._queue.start()

    async def stop(self) -> None:
        self._metrics.stop()
        await self._queue.stop()
        self._pools.close()
        self._executions.detach()

    def renew_pools(self) -> None:
        for namespace in self._config.namespaces:
            for template in self._store.cache.all(TEMPLATE, namespace):
                self._queue.add(TEMPLATE.key(template))

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind in OWNERS:
            self._snapshots.owner_changed(kind, old, new)
        elif kind is POLICY:
            self.renew_pools()
        elif kind is self._machines.kind and old and not new:
            self._machines.gone(old)
        for resource in filter(None, (old, new)):
            namespace = namespace_of(resource)
            if kind is self._machines.kind:
                for label, owner in ((SANDBOX_LABEL, SANDBOX), (POOL_LABEL, TEMPLATE)):
                    if name := selectors_of(resource).get(label):
                        self._queue.add(Key(owner, namespace, name))
            if kind in self._reconcilers:
                self._queue.add(kind.key(resource))
            if kind is QUOTA:
                self._quota_queues.quota_changed(namespace)
            if kind is SANDBOX:
                self._executions.sandbox_changed(kind.key(resource))
            elif kind not in (SNAPSHOT, EXECUTION, self._machines.kind):
                self._queue.add(Key(TENANT, namespace, namespace))
