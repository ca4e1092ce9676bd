"""Name what one run makes in the tenant's namespace, so that it can remove that and nothing else."""

import secrets

from benchmarks.growth.checks import until
from benchmarks.growth.kube import EVENTS, EXECUTIONS, PODS, SANDBOXES, TEMPLATES, Json, Kube, for_each


class RunResources:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self.prefix = f"growth-{secrets.token_hex(3)}-"

    def manifest(self, kind: str, name: str, spec: Json) -> Json:
        return {"apiVersion": "sandlot.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}

    async def copy_template(self, name: str, *, warm: int) -> None:
        """The chart's `python`, with a pool of a fixed size."""
        spec = {**(await self._kube.get(f"{TEMPLATES}/python"))["spec"], "warm": warm}
        spec.pop("maxWarm", None)
        await self._kube.create(TEMPLATES, self.manifest("SandboxTemplate", name, spec))

    async def remove(self, path: str, prefix: str, **options: str) -> None:
        async def none_left() -> bool:
            names = [name for name in await self._kube.names(path) if name.startswith(prefix)]
            await for_each(names, lambda name: self._kube.delete(f"{path}/{name}", **options))
            return not names

        await until(f"{path}/{prefix}* to go", none_left, 300, pause=0.2)

    async def remove_all(self) -> None:
        for path in (EXECUTIONS, TEMPLATES, SANDBOXES):
            await self.remove(path, self.prefix)
        # No kubelet would confirm that a simulated pod has stopped.
        await self.remove(PODS, self.prefix, gracePeriodSeconds="0")
        await self.remove(EVENTS, self.prefix)
