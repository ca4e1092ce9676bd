"""Count the operator's API writes, refused and empty ones included, except those that renew its Lease.

The API server's metrics do not say who sent a request, but they do count by FlowSchema, so its writes get their own.
"""

import re
from contextlib import AsyncExitStack

from benchmarks.growth.checks import until
from benchmarks.growth.devcluster import RELEASE
from benchmarks.growth.kube import Kube

_SCHEMAS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"
_RULE = {
    "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": RELEASE, "name": "sandlot-operator"}}],
    "resourceRules": [
        {
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            "apiGroups": ["", "networking.k8s.io", "sandlot.dev"],
            "resources": ["*"],
            "namespaces": ["*"],
            "clusterScope": True,
        }
    ],
}


class WriteCounter:
    def __init__(self, kube: Kube, prefix: str) -> None:
        self._kube = kube
        self._name = f"{prefix}operator-writes"

    async def begin(self, undo: AsyncExitStack) -> None:
        async def is_in_force() -> bool:
            return bool((await self._kube.get(f"{_SCHEMAS}/{self._name}")).get("status"))

        # It goes just before the schema for all service accounts, and gives the same priority.
        usual = (await self._kube.get(f"{_SCHEMAS}/service-accounts"))["spec"]
        spec = {**usual, "matchingPrecedence": usual["matchingPrecedence"] - 1, "rules": [_RULE]}
        undo.push_async_callback(self._kube.delete, f"{_SCHEMAS}/{self._name}")
        await self._kube.create(_SCHEMAS, {"metadata": {"name": self._name}, "spec": spec})
        await until("the API server to count the operator's writes", is_in_force)

    async def count(self) -> int:
        line = rf'^apiserver_flowcontrol_dispatched_requests_total{{flow_schema="{self._name}".* (\S+)$'
        return sum(int(float(value)) for value in re.findall(line, await self._kube.text("/metrics"), re.MULTILINE))
