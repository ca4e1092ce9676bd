"""Machines that are records in the local Store, which the runner turns into processes."""

import asyncio
from functools import cache

from sandlot.models.sandboxes import TemplateSpec
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import Kind, Object, namespace_of
from sandlot_core.store import tenant_secrets
from sandlot_core.store.base import Store
from sandlot_operator.machines.base import Machine, Machines, Shape
from sandlot_operator.machines.local.bundle import PROXY_SOCKET
from sandlot_operator.machines.local.cores import free_cores
from sandlot_operator.machines.local.images.runtime import IMAGES, Runtime
from sandlot_operator.machines.local.template_files import TemplateFiles
from sandlot_operator.statuses import ReconcileError

MACHINE = Kind("Machine", "machines")
_PREPARING = (Cause.BUILDING_RUNTIME, Cause.PULLING_IMAGE)


class LocalMachines(Machines):
    kind = MACHINE
    has_template_files = True

    def __init__(self, store: Store, ring: KeyRing, unenforced_limits: list[str]) -> None:
        super().__init__(store, ring)
        self.unenforced_limits = unenforced_limits or None
        self._template_files = TemplateFiles()
        self._creating = asyncio.Lock()

    async def prepare(self, namespace: str) -> None:
        """A local sandbox has no network interface, so there is no policy to make."""

    async def proxy_address(self) -> str:
        return f"unix:{PROXY_SOCKET}"

    async def secret(self, namespace: str, name: str) -> dict[str, bytes]:
        return await tenant_secrets.from_file(namespace, name)

    def templates(self, configured: dict[str, TemplateSpec]) -> dict[str, TemplateSpec]:
        return self._template_files.read(configured)

    def template_source(self, name: str) -> str:
        return str(self._template_files.source(name))

    def _read(self, record: Object) -> Machine:
        status = record.get("status") or {}
        cause = Cause.parse(status["reason"]) if status.get("reason") else None
        error = ReconcileError(cause, status["message"], final=cause not in _PREPARING) if cause else None
        return Machine(
            record,
            status.get("address"),
            error,
            stops_at=status.get("stopsAt"),
            image_digest=status.get("imageDigest"),
            template_image=status.get("runtime"),
        )

    def _describe(self, namespace: str, name: str, shape: Shape) -> Object:
        return {
            "image": _exact_runtime(shape.spec.image) if shape.root else shape.spec.image,
            "customImage": shape.image,
            "root": shape.root,
            "user": shape.user,
            "limits": shape.limits.to_json(),
            "preload": shape.preload,
            "shared": shape.is_shared,
            "reservesCpu": bool(shape.reserved_cpu),
        }

    async def _create(self, record: Object) -> Object:
        async with self._creating:
            if (spec := record["spec"])["reservesCpu"]:
                others = (each["spec"] for each in self.store.cache.all(MACHINE, namespace_of(record)))
                spec["cores"] = free_cores(spec["limits"]["cpu"], others)
            return await super()._create(record)


@cache
def _exact_runtime(image: str) -> str:
    """Its folder's name, which is what a root sandbox asks for after its first start."""
    return Runtime(image).root.name if image in IMAGES else image
