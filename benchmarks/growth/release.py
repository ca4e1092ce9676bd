"""Stop, start and reconfigure Sandlot's own pods."""

import asyncio
import json
from contextlib import AsyncExitStack

from benchmarks.growth.checks import until
from benchmarks.growth.devcluster import RELEASE, TENANT
from benchmarks.growth.kube import QUOTA, Json, Kube

COMPONENTS = ("operator", "gateway", "proxy")
_CONFIG = f"/api/v1/namespaces/{RELEASE}/configmaps/sandlot-config"
_LARGE_QUOTA = {"pods": "50k", "limits.cpu": "50k", "limits.memory": "50Ti"}


class Release:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._stopped: dict[str, int] = {}

    async def pods(self, component: str) -> list[Json]:
        selector = f"app.kubernetes.io/name=sandlot,app.kubernetes.io/component={component}"
        return list((await self._kube.get(f"/api/v1/namespaces/{RELEASE}/pods", labelSelector=selector))["items"])

    async def stop(self, component: str) -> None:
        async def is_gone() -> bool:
            return not await self.pods(component)

        scale = await self._kube.get(_scale(component))
        self._stopped.setdefault(component, scale["spec"].get("replicas", 0))
        await self._kube.patch(_scale(component), {"spec": {"replicas": 0}})
        await until(f"the {component} to stop", is_gone)

    async def start(self, component: str) -> None:
        async def is_ready() -> bool:
            states = [pod["status"].get("containerStatuses", [{}])[0] for pod in await self.pods(component)]
            return bool(states) and all(state.get("ready") for state in states)

        if component in self._stopped:
            await self._kube.patch(_scale(component), {"spec": {"replicas": self._stopped[component]}})
            del self._stopped[component]
        await until(f"the {component} to be ready", is_ready, 240, pause=0.25)

    async def lift_quota(self, undo: AsyncExitStack) -> None:
        """Leaves every component stopped. The operator puts an edited quota back, so its configuration is changed."""
        original = (await self._kube.get(_CONFIG))["data"]["config.json"]
        undo.push_async_callback(self._restore, original, (await self._kube.get(QUOTA))["spec"]["hard"])
        config = json.loads(original)
        next(tenant for tenant in config["tenants"] if tenant["namespace"] == TENANT)["quota"].update(_LARGE_QUOTA)
        await self._kube.patch(_CONFIG, {"data": {"config.json": json.dumps(config)}})
        await asyncio.gather(*map(self.stop, COMPONENTS))

    async def _restore(self, config: str, limits: Json) -> None:
        async def quota_is_back() -> bool:
            return bool((await self._kube.get(QUOTA))["status"]["hard"] == limits)

        await self._kube.patch(_CONFIG, {"data": {"config.json": config}})
        await self.stop("operator")
        await asyncio.gather(*map(self.start, COMPONENTS))
        await until("the tenant's quota to be put back", quota_is_back)


def _scale(component: str) -> str:
    return f"/apis/apps/v1/namespaces/{RELEASE}/deployments/sandlot-{component}/scale"
