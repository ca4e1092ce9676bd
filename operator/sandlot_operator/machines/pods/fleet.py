"""Machines that are pods, in namespaces that have a quota and a NetworkPolicy."""

import asyncio
import random
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from kubernetes.utils import parse_quantity

from sandlot.errors import SandlotError
from sandlot.models.sandboxes import PodReference, TemplateSpec
from sandlot_core.config import PROXY_PORT, Config
from sandlot_core.guests.link import status_of
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import (
    GUARD_NAME,
    POD,
    POLICY,
    QUOTA,
    SANDBOX,
    SANDBOX_LABEL,
    TEMPLATE,
    Key,
    Kind,
    Object,
    labels_of,
    name_of,
    namespace_of,
    selectors_of,
    uid_of,
)
from sandlot_core.store import tenant_secrets
from sandlot_core.store.base import Conflict, Rejected
from sandlot_core.store.kubernetes import KubernetesStore
from sandlot_operator.machines.base import Machine, Machines, Shape
from sandlot_operator.machines.pods import diagnosis, manifests, toolkit_pods
from sandlot_operator.machines.pods.quota_check import QuotaCheck
from sandlot_operator.machines.shapes import spec_of
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.client import CONNECT_SECONDS
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.control import Shutdown
from sandlot_protocol.tasks import spawn

_SERVICE = Kind("Service", "services", "v1", cached=False)
_PROXY_NAME = "sandlot-proxy"
_DIRECT_LABEL = "sandlot.dev/direct"
_PROXY_ADDRESS_SECONDS = 60
_STOPPING_SECONDS = 30
_NEIGHBOURS = 8


class PodMachines(Machines):
    kind = POD

    def __init__(self, store: KubernetesStore, ring: KeyRing, config: Config) -> None:
        super().__init__(store, ring)
        self.has_name_label = config.pods.name_label
        self._api = store
        self._lowers_disk_limits: dict[str, bool] = {}
        self._quota_check = QuotaCheck(store)
        self._config = config
        self._quotas = {tenant.namespace: tenant.quota for tenant in config.tenants}
        self._preparing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._proxy_address, self._proxy_address_until = "", 0.0

    async def prepare(self, namespace: str) -> None:
        async with self._preparing[namespace]:
            await self._keep(Key(POLICY, namespace, GUARD_NAME), manifests.policy_spec(self._config))
            await self._keep(Key(QUOTA, namespace, GUARD_NAME), {"hard": self._quotas[namespace]})
            await self._keep_direct_policies(namespace)

    async def proxy_address(self) -> str:
        """An address, since a sandbox cannot reach the cluster's DNS."""
        if time.monotonic() > self._proxy_address_until:
            if not (service := await self.store.fetch(Key(_SERVICE, self._config.namespace, _PROXY_NAME))):
                raise ReconcileError(
                    Cause.STARTING, f'the Service "{_PROXY_NAME}" is missing. Upgrade the chart to restore it.'
                )
            self._proxy_address = f"{service['spec']['clusterIP']}:{PROXY_PORT}"
            self._proxy_address_until = time.monotonic() + _PROXY_ADDRESS_SECONDS
        return self._proxy_address

    async def secret(self, namespace: str, name: str) -> dict[str, bytes]:
        return await tenant_secrets.from_store(self.store, namespace, name)

    async def why_not_up(self, machine: Machine) -> ReconcileError | None:
        if not machine.error and diagnosis.check_is_late(machine.record, time.time()):
            with suppress(SandlotError):
                line = await self._api.last_log_line(POD.key(machine.record), manifests.NETWORK_CHECK)
                return diagnosis.of_check_log(line)
        return machine.error

    async def is_network_down(self, machine: Machine) -> bool:
        """So it seems if neither it nor its neighbours take a connection: those on its node, or else any others."""
        pods = (pod for namespace in self._config.namespaces for pod in self.store.cache.all(POD, namespace))
        others = [other for other in map(self.read, pods) if other.address and other.uid != machine.uid]
        node = machine.record["spec"].get("nodeName")
        neighbours = [other for other in others if other.record["spec"].get("nodeName") == node] or others
        asked = [machine, *random.sample(neighbours, min(len(neighbours), _NEIGHBOURS))]
        return bool(neighbours) and not any(await asyncio.gather(*map(_takes_connections, asked)))

    def gone(self, record: Object) -> None:
        spawn("finish deleting a pod", self._finish_deletion(record))

    def direct_ranges(self, namespace: str, template: str) -> list[str]:
        with suppress(ReconcileError):  # The template's own status says what is wrong with it.
            if found := self.store.cache.get(Key(TEMPLATE, namespace, template)):
                return spec_of(found, TemplateSpec).network.direct
        return []

    def _read(self, record: Object) -> Machine:
        status = record.get("status") or {}
        error = diagnosis.of_pod(record)
        # A guest listens half a second before the kubelet reports it. Only that report has an image's digest.
        is_early = diagnosis.is_past_init(record) and not toolkit_pods.is_one(record)
        up = (is_early or status.get("phase") == "Running") and status.get("podIP") and not error
        address = f"{status['podIP']}:{manifests.GUEST_PORT}" if up else None
        machine = Machine(record, address, error, diagnosis.reaches_node(record), is_early=is_early)
        image = diagnosis.pinned_image(record) if toolkit_pods.is_one(record) else None
        return replace(machine, image_digest=image.digest, template_image=str(image)) if image else machine

    async def deleted(self, namespace: str, pod: PodReference) -> Machine:
        # The cache drops a pod as its deletion begins, but the API server has it until it has stopped.
        gone, record = await super().deleted(namespace, pod), await self.store.fetch(Key(POD, namespace, pod.name))
        if not record or uid_of(record) != pod.uid:
            return gone
        cause = diagnosis.of_disruption(record) or gone.error
        return replace(self.read(record), error=cause, stops_at=_end_of_grace(record))

    def _describe(self, namespace: str, name: str, shape: Shape) -> Object:
        return manifests.pod_spec(self._config, shape, name and self.ring.guest_key(namespace, name, self.ring.current))

    def _eviction_annotations(self, *, in_use: bool) -> dict[str, str]:
        return manifests.eviction_annotations(in_use=in_use)

    def _network_context(self, namespace: str) -> object:
        """Policies add up, so one that is not ours may open a pod that has passed its check."""
        if self._config.allow_unenforced_network_policy:
            return None
        policies = self.store.cache.all(POLICY, namespace)
        foreign = [each for each in policies if name_of(each) != GUARD_NAME and _DIRECT_LABEL not in labels_of(each)]
        return {name_of(policy): policy.get("spec") for policy in foreign}

    async def _create(self, record: Object) -> Object:
        # The API server ignores a quota until its controller has counted it.
        quota = self.store.cache.get(Key(QUOTA, namespace_of(record), GUARD_NAME)) or {}
        if self._quotas[namespace_of(record)] and not (quota.get("status") or {}).get("hard"):
            raise ReconcileError(Cause.STARTING, "Kubernetes has not begun to enforce its namespace's quota yet.")
        try:
            record = await self._with_its_whole_disk(record)
            pod = await super()._create(await self._with_init_container(record))
        except Rejected as refusal:
            # Pod Security `restricted` wants a profile for a shared sandbox too. Its node's runsc may ignore that.
            if "seccompProfile" in str(refusal) and (confined := manifests.with_seccomp_profile(record)) != record:
                return await self._create(confined)
            raise diagnosis.of_refusal(str(refusal), self._config.runtime_class_name) from None
        if quota:
            self._quota_check.try_once(quota, record)
        return pod

    async def _with_its_whole_disk(self, pod: Object) -> Object:
        """GKE Autopilot lowers a limit to its request. Elsewhere, asking for it all would leave nodes half empty."""
        if (namespace := namespace_of(pod)) not in self._lowers_disk_limits:
            given = manifests.disk_limit(await self._api.dry_run_create(POD, pod))
            self._lowers_disk_limits[namespace] = parse_quantity(given) < parse_quantity(manifests.disk_limit(pod))
        return manifests.requesting_its_whole_disk(pod) if self._lowers_disk_limits[namespace] else pod

    async def _with_init_container(self, pod: Object) -> Object:
        is_checked = not self._config.allow_unenforced_network_policy
        proxy_host = (await self.proxy_address()).rpartition(":")[0] if is_checked else None
        return manifests.with_init_container(pod, self._config.pods.check_image, proxy_host)

    async def _finish_deletion(self, pod: Object) -> None:
        """A guest outlasts SIGTERM, so it is told when it may exit."""
        if name := selectors_of(pod).get(SANDBOX_LABEL):
            await self.store.cache.wait_for(Key(SANDBOX, namespace_of(pod), name), lambda now: not _runs_in(now, pod))
        with suppress(OSError, Refusal):
            async with asyncio.timeout(CONNECT_SECONDS):
                await self.guest(self._read(pod)).ask(Shutdown())
        # A runtime that cannot end a frozen gVisor leaves its pod Terminating, where it would hold its quota.
        wait: float = _STOPPING_SECONDS
        with suppress(SandlotError):  # Kubernetes stops counting such a pod by itself, at its quotas' next resync.
            while True:
                await asyncio.sleep(wait)
                if not (latest := await self.store.fetch(POD.key(pod))) or uid_of(latest) != uid_of(pod):
                    return None
                if (wait := (_end_of_grace(latest) or 0) + _STOPPING_SECONDS - time.time()) <= 0:
                    return await self._api.delete_by_force(POD, latest)

    async def _keep_direct_policies(self, namespace: str) -> None:
        for template in self.store.cache.all(TEMPLATE, namespace):
            if cidrs := self.direct_ranges(namespace, name := name_of(template)):
                key = Key(POLICY, namespace, f"{GUARD_NAME}-direct-{name}")
                metadata = {"labels": {_DIRECT_LABEL: name}, "ownerReferences": TEMPLATE.as_owner(template)}
                await self._keep(key, manifests.direct_policy_spec(name, cidrs), metadata)
        for policy in self.store.cache.all(POLICY, namespace):
            if (owner := labels_of(policy).get(_DIRECT_LABEL)) and not self.direct_ranges(namespace, owner):
                await self.store.delete(POLICY, policy)

    async def _keep(self, key: Key, spec: Object, metadata: Object | None = None) -> None:
        kind = key.kind
        if not (current := self.store.cache.get(key)):
            try:
                await self.store.create(kind, kind.new(key.namespace, key.name, metadata, spec=spec))
            except Conflict:
                await self.store.fetch(key)
                raise
        elif _canonical(current.get("spec") or {}) != _canonical(spec):
            await self.store.update(kind, {**current, "spec": spec})


def _end_of_grace(pod: Object) -> float | None:
    stamp = pod["metadata"].get("deletionTimestamp")
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def _runs_in(sandbox: Object | None, pod: Object) -> bool:
    own = status_of(sandbox).pod if sandbox and state_of(sandbox).is_up else None
    return bool(own and own.uid == uid_of(pod))


async def _takes_connections(machine: Machine) -> bool:
    with suppress(OSError):
        async with asyncio.timeout(CONNECT_SECONDS):
            _, writer = await asyncio.open_connection(machine.record["status"]["podIP"], manifests.GUEST_PORT)
        writer.close()
        return True
    return False


def _canonical(spec: Object) -> Object:
    """The API server respells quantities, and drops what is empty."""
    hard = {name: parse_quantity(quantity) for name, quantity in (spec.get("hard") or {}).items()}
    return {name: value for name, value in {**spec, "hard": hard}.items() if value}
