"""Machines that are pods, in namespaces that have a quota and a NetworkPolicy."""

import asyncio
from collections import defaultdict

from kubernetes.utils import parse_quantity

from sandlot.models.sandboxes import PodReference
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.objects import Key, Kind, Object
from sandlot_core.store.base import Conflict, Rejected, Store
from sandlot_operator.machines.base import Machine, Machines, Shape
from sandlot_operator.machines.pods import diagnosis, manifests
from sandlot_operator.statuses import Obstacle

POD = Kind("Pod", "pods", "v1")
QUOTA = Kind("ResourceQuota", "resourcequotas", "v1")
POLICY = Kind("NetworkPolicy", "networkpolicies", "networking.k8s.io/v1")
_GUARD_NAME = "sandlot"


class PodMachines(Machines):
    kind = POD

    def __init__(self, store: Store, ring: KeyRing, config: Config) -> None:
        super().__init__(store, ring)
        self._config = config
        self._quotas = {tenant.namespace: tenant.quota for tenant in config.tenants}
        self._preparing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prepare(self, namespace: str) -> None:
        async with self._preparing[namespace]:
            await self._keep(POLICY, namespace, manifests.policy_spec(self._config))
            await self._keep(QUOTA, namespace, {"hard": self._quotas[namespace]})

    def read(self, record: Object) -> Machine:
        status = record.get("status") or {}
        obstacle = diagnosis.of_pod(record)
        up = status.get("phase") == "Running" and status.get("podIP") and not obstacle
        return Machine(record, f"{status['podIP']}:{manifests.GUEST_PORT}" if up else None, obstacle)

    async def why_gone(self, namespace: str, pod: PodReference) -> Obstacle:
        # The cache drops a pod as its deletion begins, but the API server has it until it has stopped.
        record = await self.store.fetch(Key(POD, namespace, pod.name))
        return (record and diagnosis.of_disruption(record)) or await super().why_gone(namespace, pod)

    def _describe(self, namespace: str, name: str, shape: Shape) -> Object:
        return manifests.pod_spec(self._config, shape, name and self.ring.guest_key(namespace, name))

    async def _create(self, record: Object) -> Object:
        try:
            return await super()._create(record)
        except Rejected as refusal:
            raise diagnosis.of_refusal(str(refusal), self._config.runtime_class_name) from None

    async def _keep(self, kind: Kind, namespace: str, spec: Object) -> None:
        key = Key(kind, namespace, _GUARD_NAME)
        if not (current := self.store.cache.get(key)):
            try:
                await self.store.create(kind, kind.new(namespace, _GUARD_NAME, spec=spec))
            except Conflict:
                await self.store.fetch(key)
                raise
        elif _canonical(current.get("spec") or {}) != _canonical(spec):
            await self.store.update(kind, {**current, "spec": spec})


def _canonical(spec: Object) -> Object:
    """The API server respells quantities, and drops what is empty."""
    hard = {name: parse_quantity(quantity) for name, quantity in (spec.get("hard") or {}).items()}
    return {name: value for name, value in {**spec, "hard": hard}.items() if value}
