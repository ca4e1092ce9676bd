"""Read the state of Sandlot's own pods."""

from benchmarks.growth.checks import until
from benchmarks.growth.devcluster import RELEASE
from benchmarks.growth.kube import Json, Kube
from benchmarks.growth.release import COMPONENTS, Release
from sandlot_core.resources.objects import name_of

_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{RELEASE}/leases/sandlot-operator"
_DEPLOYMENTS = f"/apis/apps/v1/namespaces/{RELEASE}/deployments"
TIMEOUT_SECONDS = 240


def container_of(pod: Json) -> Json:
    return dict(pod["status"].get("containerStatuses", [{}])[0])


def is_leaving(pod: Json) -> bool:
    return "deletionTimestamp" in pod["metadata"]


class ControlPlane:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self.pods = Release(kube).pods

    async def all_pods(self) -> list[Json]:
        return [pod for component in COMPONENTS for pod in await self.pods(component)]

    async def active_operator(self) -> Json:
        holders: list[Json] = []

        async def is_held() -> bool:
            holder = (await self._kube.get(_LEASE))["spec"].get("holderIdentity")
            holders.extend(pod for pod in await self.pods("operator") if name_of(pod) == holder and not is_leaving(pod))
            return bool(holders)

        await until("an operator to hold the Lease", is_held, TIMEOUT_SECONDS, pause=0.5)
        return holders[0]

    async def wait_until_ready(self, *, drained: bool) -> None:
        """With `drained`, also until the pods that have been replaced are gone."""

        async def is_ready() -> bool:
            if not all(map(_is_rolled_out, (await self._kube.get(_DEPLOYMENTS))["items"])):
                return False
            pods = await self.all_pods()
            return all(not drained if is_leaving(pod) else container_of(pod).get("ready") for pod in pods)

        await until("Sandlot's pods to be ready", is_ready, TIMEOUT_SECONDS, pause=0.5)


def _is_rolled_out(deployment: Json) -> bool:
    status = deployment["status"]
    counts = {status.get(name, 0) for name in ("replicas", "updatedReplicas", "readyReplicas")}
    is_seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return is_seen and counts == {deployment["spec"]["replicas"]}
