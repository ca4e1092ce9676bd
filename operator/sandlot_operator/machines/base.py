"""The seam between the reconcilers and whatever runs sandboxes.

Each machine is a record in the Store. A warm one belongs to its template; claiming it hands it to a Sandbox,
under an optimistic lock, and it never goes back.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sandlot.models.sandboxes import Limits, PodReference, TemplateSpec
from sandlot_core.key_ring import FIRST_KEY, KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.ceilings import chart_source
from sandlot_core.resources.objects import (
    POOL_LABEL,
    SANDBOX,
    SANDBOX_LABEL,
    TEMPLATE,
    TEMPLATE_LABEL,
    Key,
    Kind,
    Object,
    annotations_of,
    digest,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from sandlot_core.store.base import Conflict, Missing, Store
from sandlot_core.store.tenant_secrets import SecretError
from sandlot_operator.statuses import ReconcileError
from sandlot_protocol.client import Guest

CLOSED_LABEL = "sandlot.dev/closed"
"""A machine has it until it is up and a sandbox's. With it, a pod does not reach its template's `direct` ranges."""
_SHAPE_ANNOTATION = "sandlot.dev/shape"
_WARM_ANNOTATION = "sandlot.dev/warm-start"
_RING_KEY_ANNOTATION = "sandlot.dev/ring-key"
_UNRESPONSIVE_ANNOTATION = "sandlot.dev/unresponsive"
_UNRESPONSIVE = "its guest stopped answering. Its files are lost."


@dataclass(frozen=True)
class Shape:
    """All that is fixed when a machine starts."""

    template: str
    spec: TemplateSpec
    limits: Limits
    source: str = field(default="", compare=False)
    """Where an admin changes its template."""
    image: str | None = None
    """An unprepared image to run in place of the template's, by its normalised name."""
    root: bool = False
    user: str | None = None
    is_shared: bool = False
    """Whether it is for runs with `isolation: namespace`."""
    reserved_cpu: str | None = None
    """For a shared one: the cores that must be free where it starts."""

    @property
    def preload(self) -> list[str]:
        """The template's modules are in its own image."""
        return [] if self.image else self.spec.preload or []

    @property
    def has_toolkit(self) -> bool:
        return bool(self.image or self.root)

    @property
    def is_custom(self) -> bool:
        """Whether it may fail to start though its template is sound."""
        return self.has_toolkit or bool(self.user) or self.is_shared


@dataclass(frozen=True)
class Machine:
    record: Object
    address: str | None = None
    error: ReconcileError | None = None
    reaches_node: bool = False
    stops_at: float | None = None
    """For one that counts as ended but still runs: the time until which its files can be saved."""
    image_digest: str | None = None
    """For one that is up with `Shape.image`: the digest by which that image can be pulled again, if it is known."""
    template_image: str | None = None
    """For one that is up with `root` and its template's image: a more exact name for that image, if there is one."""
    is_early: bool = False
    """Whether it has its address, having passed its checks, though its guest may not have been started."""

    @property
    def name(self) -> str:
        return name_of(self.record)

    @property
    def uid(self) -> str:
        return uid_of(self.record)

    @property
    def ended(self) -> bool:
        return bool(self.error and self.error.final)

    @property
    def fingerprint(self) -> str:
        return annotations_of(self.record).get(_SHAPE_ANNOTATION, "")

    @property
    def ring_key(self) -> str:
        return annotations_of(self.record).get(_RING_KEY_ANNOTATION, FIRST_KEY)

    @property
    def was_warm(self) -> bool:
        return _WARM_ANNOTATION in annotations_of(self.record)


class Machines(ABC):
    kind: Kind
    unenforced_limits: list[str] | None = None
    has_name_label = True
    has_template_files = False

    def __init__(self, store: Store, ring: KeyRing) -> None:
        self.store = store
        self.ring = ring
        self._claiming: set[str] = set()

    @abstractmethod
    async def prepare(self, namespace: str) -> None:
        """Put in place whatever must be there before a namespace's first machine."""

    @abstractmethod
    async def proxy_address(self) -> str:
        """Where a guest finds the egress proxy."""

    async def secret(self, namespace: str, name: str) -> dict[str, bytes]:
        raise SecretError(Cause.SECRET_NOT_FOUND, f'there is no Secret "{name}".')

    async def why_not_up(self, machine: Machine) -> ReconcileError | None:
        return machine.error

    async def is_network_down(self, machine: Machine) -> bool:
        """Whether its silence may be the network's fault."""
        return False

    def gone(self, record: Object) -> None:
        """Its deletion has begun."""
        return

    def guest(self, machine: Machine) -> Guest:
        key = self.ring.guest_key(namespace_of(machine.record), machine.name, machine.ring_key)
        return Guest(machine.address or "", key)

    def direct_ranges(self, namespace: str, template: str) -> list[str]:
        """What a template's sandboxes reach without the proxy."""
        return []

    def read(self, record: Object) -> Machine:
        machine = self._read(record)
        if _UNRESPONSIVE_ANNOTATION in annotations_of(record):
            return replace(machine, address=None, error=ReconcileError(Cause.UNRESPONSIVE, _UNRESPONSIVE, final=True))
        return machine

    @abstractmethod
    def _read(self, record: Object) -> Machine: ...

    @abstractmethod
    def _describe(self, namespace: str, name: str, shape: Shape) -> Object:
        """The `spec` of a new machine's record."""

    def _eviction_annotations(self, *, in_use: bool) -> dict[str, str]:
        return {}

    def _network_context(self, namespace: str) -> object:
        """The policies under which a machine passed its network check. When they change, unused ones are replaced."""
        return None

    async def _create(self, record: Object) -> Object:
        """Raises a `ReconcileError` if the machine is refused."""
        return await self.store.create(self.kind, record)

    async def deleted(self, namespace: str, pod: PodReference) -> Machine:
        """What is left of a sandbox's machine that the cache no longer has."""
        return Machine({}, error=ReconcileError(Cause.POD_DELETED, "its pod was deleted.", final=True))

    def templates(self, configured: dict[str, TemplateSpec]) -> dict[str, TemplateSpec]:
        """Those that a tenant is to have. Raises a `ReconcileError` if they cannot be read."""
        return configured

    def template_source(self, name: str) -> str:
        return chart_source(name)

    def get(self, key: Key) -> Machine | None:
        record = self.store.cache.get(key)
        return self.read(record) if record else None

    def of_sandbox(self, key: Key) -> list[Machine]:
        return self._labelled(key.namespace, SANDBOX_LABEL, key.name)

    def pool(self, namespace: str, template: str) -> list[Machine]:
        """A template's unclaimed machines, the readiest first."""
        machines = self._labelled(namespace, POOL_LABEL, template)
        return sorted(machines, key=lambda machine: (not machine.address, bool(machine.error)))

    def fingerprint(self, namespace: str, shape: Shape) -> str:
        """Machines with the same one can stand in for each other."""
        return digest([self._describe("", "", shape), self.ring.current, self._network_context(namespace)])[:16]

    async def start_warm(self, template: Object, shape: Shape) -> Machine:
        name = f"{shape.template[:50].rstrip('-')}-{secrets.token_hex(6)}"
        metadata = {
            "labels": {POOL_LABEL: shape.template},
            "annotations": self._eviction_annotations(in_use=False),
            "ownerReferences": TEMPLATE.as_owner(template),
        }
        return await self._start(namespace_of(template), name, shape, metadata)

    async def acquire(self, sandbox: Object, shape: Shape, preferred: Container[str]) -> Machine:
        """A warm machine if one fits, or else a new one. `preferred` holds UIDs."""
        namespace = namespace_of(sandbox)
        while machine := self._claimable(namespace, shape, preferred):
            with suppress(Conflict, Missing):
                return await self._claim(machine, sandbox)
        # The name is fixed, so that trying again after a lost reply cannot make a second one.
        # It differs after a pause, since the last machine may still be stopping.
        status = sandbox.get("status") or {}
        life = [uid_of(sandbox), self.fingerprint(namespace, shape), status.get("snapshot"), status.get("wakes")]
        name = f"{name_of(sandbox)[:50].rstrip('-')}-{digest(life)[:12]}"
        return await self._start(namespace, name, shape, self._ownership_metadata(sandbox))

    async def open(self, machine: Machine) -> None:
        """For one that is up and a sandbox's, before it takes code."""
        if CLOSED_LABEL in labels_of(machine.record):
            await self.store.patch(self.kind, machine.record, {"metadata": {"labels": {CLOSED_LABEL: None}}})

    async def mark_unresponsive(self, machine: Machine) -> None:
        """From now on it reads as having ended, so its owner's reconciler stops it."""
        annotations = {_UNRESPONSIVE_ANNOTATION: "true"}
        await self.store.patch(self.kind, machine.record, {"metadata": {"annotations": annotations}})

    async def stop(self, machine: Machine) -> None:
        """A warm machine that has been claimed since it was read is left alone, with a `Conflict`."""
        await self.store.delete(self.kind, machine.record, unchanged=POOL_LABEL in labels_of(machine.record))

    def _labelled(self, namespace: str, label: str, value: str) -> list[Machine]:
        records = self.store.cache.labelled(self.kind, namespace, label, value)
        return [self.read(record) for record in sorted(records, key=_age)]

    def _claimable(self, namespace: str, shape: Shape, preferred: Container[str]) -> Machine | None:
        wanted = self.fingerprint(namespace, shape)
        for machine in sorted(self.pool(namespace, shape.template), key=lambda machine: machine.uid not in preferred):
            if machine.fingerprint == wanted and not machine.ended and machine.uid not in self._claiming:
                return machine
        return None

    async def _claim(self, machine: Machine, sandbox: Object) -> Machine:
        metadata = self._ownership_metadata(sandbox)
        # One that is up is opened in the same write.
        metadata["labels"] |= dict.fromkeys((POOL_LABEL, CLOSED_LABEL) if machine.address else (POOL_LABEL,))
        metadata["annotations"] |= {_WARM_ANNOTATION: "true"}
        self._claiming.add(machine.uid)
        try:
            return self.read(await self.store.patch(self.kind, machine.record, {"metadata": metadata}, unchanged=True))
        finally:
            self._claiming.discard(machine.uid)

    def _ownership_metadata(self, sandbox: Object) -> Object:
        name = {SANDBOX_LABEL: name_of(sandbox)}
        return {
            "labels": name if self.has_name_label else {},
            "annotations": name | self._eviction_annotations(in_use=True),
            "ownerReferences": SANDBOX.as_owner(sandbox),
        }

    async def _start(self, namespace: str, name: str, shape: Shape, metadata: Object) -> Machine:
        await self.prepare(namespace)
        metadata["labels"] |= {TEMPLATE_LABEL: shape.template, CLOSED_LABEL: "true"}
        metadata["annotations"] |= {
            _SHAPE_ANNOTATION: self.fingerprint(namespace, shape),
            _RING_KEY_ANNOTATION: self.ring.current,
        }
        spec = self._describe(namespace, name, shape)
        return self.read(await self._create(self.kind.new(namespace, name, metadata, spec=spec)))


def _age(record: Object) -> tuple[str, str]:
    return record["metadata"]["creationTimestamp"], name_of(record)
