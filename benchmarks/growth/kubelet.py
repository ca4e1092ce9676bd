"""The simulated nodes' kubelet: it starts nothing, and reports each pod Running at an address of the stand-in guest."""

import asyncio
import ipaddress
import json
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.growth.checks import expect
from benchmarks.growth.devcluster import SCRIPT, cluster
from benchmarks.growth.kube import PODS, Json, Kube
from sandlot_core.resources.objects import name_of, timestamp
from sandlot_operator.machines.pods.manifests import GUEST_PORT

# A guest's key goes by its pod, and the handshake names no pod, so each needs an address of its own.
# This range is reserved for benchmarks, and is routed only between the node and `world`.
_ADDRESSES = "198.18.0.0/16"
_WORLD = "10.201.0.1"


async def start_guest(undo: AsyncExitStack) -> asyncio.StreamWriter:
    """Returns the stand-in guest's input."""
    for host, route in (("world", ("local", _ADDRESSES, "dev", "lo")), ("node", (_ADDRESSES, "via", _WORLD))):
        await cluster(host, "ip", "route", "replace", *route)
        undo.push_async_callback(cluster, host, "ip", "route", "delete", *route)
    command = [SCRIPT, "world", sys.executable, "-I", str(Path(__file__).with_name("stand_in_guest.py"))]
    pipe = asyncio.subprocess.PIPE
    guest = await asyncio.create_subprocess_exec(
        *command, str(GUEST_PORT), stdin=pipe, stdout=pipe, start_new_session=True
    )
    assert guest.stdin
    assert guest.stdout
    undo.push_async_callback(guest.wait)
    undo.callback(guest.stdin.close)
    expect("The stand-in guest's first line", await guest.stdout.readline(), b"listening\n")
    return guest.stdin


async def run_pods(kube: Kube, nodes: list[str], guest: asyncio.StreamWriter) -> None:
    addresses = map(str, ipaddress.ip_network(_ADDRESSES).hosts())
    started: set[str] = set()
    async with asyncio.TaskGroup() as reports:
        async for pod in kube.watch(PODS, fieldSelector="spec.nodeName!=,status.phase=Pending"):
            if pod["spec"]["nodeName"] in nodes and name_of(pod) not in started:
                started.add(name_of(pod))
                address = next(addresses)
                guest.write(f"{address} {_guest_key(pod)}\n".encode())
                reports.create_task(kube.patch(f"{PODS}/{name_of(pod)}/status", {"status": _running(pod, address)}))


def _guest_key(pod: Json) -> str:
    variables = {entry["name"]: entry.get("value") for entry in pod["spec"]["containers"][0]["env"]}
    return str(json.loads(variables["SANDLOT_GUEST"])["key"])


def _running(pod: Json, address: str) -> Json:
    """As full as a real kubelet's report, since its size counts in the operator's memory."""
    now, container, digest = timestamp(), pod["spec"]["containers"][0], pod["metadata"]["uid"].replace("-", "") * 2
    stages = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    state = {
        "name": container["name"],
        "image": container["image"],
        "imageID": f"sha256:{digest}",
        "containerID": f"simulated://{digest}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": now}},
        "resources": container["resources"],
        "allocatedResources": container["resources"]["requests"],
        "volumeMounts": container["volumeMounts"],
    }
    return {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": now,
        "conditions": [{"type": stage, "status": "True", "lastTransitionTime": now} for stage in stages],
        "containerStatuses": [state],
    }
