"""Machines that are records in the local Store, which the runner turns into processes."""

from sandlot_core.key_ring import KeyRing
from sandlot_core.objects import Kind, Object
from sandlot_core.store.base import Store
from sandlot_operator.machines.base import Machine, Machines, Shape
from sandlot_operator.machines.local.bundle import PROXY_SOCKET
from sandlot_operator.machines.local.secret_files import read_secret
from sandlot_operator.statuses import Obstacle

MACHINE = Kind("Machine", "machines")
BUILDING = "BuildingRuntime"


class LocalMachines(Machines):
    kind = MACHINE

    def __init__(self, store: Store, ring: KeyRing, unenforced_limits: list[str]) -> None:
        super().__init__(store, ring)
        self.unenforced_limits = unenforced_limits or None

    async def prepare(self, namespace: str) -> None:
        """A local sandbox has no network interface, so there is no policy to make."""

    async def proxy_address(self) -> str:
        return f"unix:{PROXY_SOCKET}"

    async def secret(self, namespace: str, name: str) -> dict[str, bytes]:
        return read_secret(name)

    def _read(self, record: Object) -> Machine:
        status = record.get("status") or {}
        if "reason" in status:
            return Machine(
                record, obstacle=Obstacle(status["reason"], status["message"], final=status["reason"] != BUILDING)
            )
        return Machine(record, status.get("address"))

    def _describe(self, namespace: str, name: str, shape: Shape) -> Object:
        return {"image": shape.spec.image, "limits": shape.limits.to_json(), "preload": shape.spec.preload or []}
