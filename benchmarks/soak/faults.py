"""Kill things, and upgrade the release."""

import asyncio
import json
import math
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.growth.checks import GrowthError, until
from benchmarks.growth.devcluster import RELEASE, SCRIPT
from benchmarks.growth.kube import PODS, Json, Kube
from benchmarks.soak.commands import command
from benchmarks.soak.control_plane import TIMEOUT_SECONDS, ControlPlane, container_of, is_leaving
from benchmarks.soak.plan import Fault
from benchmarks.soak.record import Strike
from sandlot_core.resources.objects import SANDBOX_LABEL, name_of, namespace_of, uid_of

_CHART = str(Path(__file__).resolve().parents[2] / "charts" / "sandlot")
# Reserved for documentation, so nothing is there. It is in the configuration, whose checksum rolls every Deployment.
_UNUSED_RANGE = "192.0.2.0/24"


class Outages:
    """When the API server was last unreachable."""

    # Sandlot's connections to it come back a little after it does.
    _GRACE_SECONDS = 5

    def __init__(self) -> None:
        self.ended = -math.inf

    def any_since(self, moment: float) -> bool:
        return moment < self.ended + self._GRACE_SECONDS


class Faults:
    def __init__(self, kube: Kube, outages: Outages, strikes: Counter[Strike], *, short: bool) -> None:
        self._kube = kube
        self._plane = ControlPlane(kube)
        self._outages = outages
        self._strikes = strikes
        self._outage_seconds = 2 if short else 10

    async def inject(self, fault: Fault, victims: Sequence[str]) -> None:
        """`victims` are the sandboxes to kill."""
        match fault:
            case Fault.PODS:
                await asyncio.gather(*map(self._kill_sandbox, victims))
            case Fault.API_SERVER:
                await self._stop_api_server()
            case Fault.UPGRADE:
                await self._upgrade()
            case _:
                await self._kill_component(fault)

    async def _kill_sandbox(self, name: str) -> None:
        """Not with a signal: the kubelet shows that just as it shows a sandbox that ran out of memory."""
        pods = (await self._kube.get(PODS, labelSelector=f"{SANDBOX_LABEL}={name}"))["items"]
        if len(pods) != 1:
            raise GrowthError(f'The sandbox "{name}" has {len(pods)} pods.')
        await self._delete(Fault.PODS, pods[0])

    async def _kill_component(self, fault: Fault) -> None:
        if fault == Fault.OPERATOR:
            pod = await self._plane.active_operator()
        else:
            # The kubelet waits twice as long before each further restart of a container.
            staying = [pod for pod in await self._plane.pods(fault) if not is_leaving(pod)]
            pod = min(staying, key=lambda pod: container_of(pod)["restartCount"])
        killed = container_of(pod)["containerID"]

        async def is_replaced() -> bool:
            containers = [container_of(pod) for pod in await self._plane.pods(fault)]
            return all(each.get("ready") and each["containerID"] != killed for each in containers)

        await self._kill(fault, pod)
        await until(f"the {fault} to start again", is_replaced, TIMEOUT_SECONDS, pause=0.5)

    async def _kill(self, fault: Fault, pod: Json) -> None:
        container = container_of(pod)["containerID"].partition("://")[2]
        try:
            await command(SCRIPT, "node", "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)
        except GrowthError as error:
            # Only the native back end's node reaches containerd.
            print(f"Deleting {name_of(pod)} instead, since {error}", flush=True)
            await self._delete(fault, pod)
        else:
            self._strikes[Strike(fault, "SIGKILL")] += 1

    async def _delete(self, fault: Fault, pod: Json) -> None:
        await self._kube.delete(f"/api/v1/namespaces/{namespace_of(pod)}/pods/{name_of(pod)}", gracePeriodSeconds="0")
        self._strikes[Strike(fault, "forced deletion")] += 1

    async def _stop_api_server(self) -> None:
        self._outages.ended = math.inf
        await command(SCRIPT, "outage", str(self._outage_seconds))
        self._outages.ended = time.monotonic()
        self._strikes[Strike(Fault.API_SERVER, f"killed, and started after {self._outage_seconds} s")] += 1

    async def _upgrade(self) -> None:
        before = {uid_of(pod) for pod in await self._plane.all_pods()}
        helm = ("helm", "--namespace", RELEASE)
        values = json.loads(await command(*helm, "get", "values", "sandlot", "--all", "--output=json"))
        ranges = sorted(set(values["proxy"]["alsoPrivate"]) ^ {_UNUSED_RANGE})
        options = ["--reuse-values", f"--set-json=proxy.alsoPrivate={json.dumps(ranges)}"]
        # Helm 4 otherwise refuses to undo a change that was made with kubectl.
        if not (await command("helm", "version", "--short")).startswith("v3."):
            options.append("--force-conflicts")
        await command(*helm, "upgrade", "sandlot", _CHART, *options)
        await self._plane.wait_until_ready(drained=False)
        if kept := [
            name_of(pod) for pod in await self._plane.all_pods() if uid_of(pod) in before and not is_leaving(pod)
        ]:
            raise GrowthError(f"The upgrade did not replace {', '.join(kept)}.")
        self._strikes[Strike(Fault.UPGRADE, "every pod replaced")] += 1
