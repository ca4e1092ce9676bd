"""Memory and CPU time of the control plane, from /proc: the development cluster's processes are this machine's."""

import asyncio
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.growth.checks import GrowthError
from benchmarks.growth.release import COMPONENTS, Release
from sandlot_core.resources.objects import uid_of

_KUBERNETES = {"kube-apiserver": "API server", "etcd": "etcd"}
PROGRAMS = (*COMPONENTS, *_KUBERNETES.values())
_TICKS = os.sysconf("SC_CLK_TCK")
_QUIET_CORES = 0.4


class Usage(NamedTuple):
    resident_bytes: int
    peak_bytes: int
    cpu_seconds: float


async def find(release: Release) -> dict[str, list[Path]]:
    """The folders in /proc of each program's replicas."""
    pods = {uid_of(pod): component for component in COMPONENTS for pod in await release.pods(component)}
    found: dict[str, list[Path]] = {program: [] for program in PROGRAMS}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if program := _identify(folder, pods):
                found[program].append(folder)
    for program, folders in found.items():
        if not folders:
            raise GrowthError(f"The {program} must be a process of this machine, and none was found.")
    return found


def of_pod(uid: str, component: str) -> Path:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if _identify(folder, {uid: component}) == component:
                return folder
    raise GrowthError(f"The {component} must be a process of this machine, and none was found.")


def usage(replicas: list[Path]) -> Usage:
    """The memory of the largest, and the CPU time of all."""
    resident, peak, seconds = zip(*map(_usage_of_one, replicas), strict=True)
    return Usage(max(resident), max(peak), sum(seconds))


def _usage_of_one(folder: Path) -> Usage:
    sizes = dict(re.findall(r"^(Vm\w+):\s+(\d+) kB", (folder / "status").read_text(), re.MULTILINE))
    user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    return Usage(int(sizes["VmRSS"]) * 1024, int(sizes["VmHWM"]) * 1024, (int(user) + int(system)) / _TICKS)


async def wait_for_quiet(seconds: float = 15) -> float:
    """Returns the cores that were still busy, so that a figure taken on a loaded machine can be told."""
    deadline = time.monotonic() + seconds
    while True:
        before = _busy_seconds()
        await asyncio.sleep(1)
        if (cores := _busy_seconds() - before) < _QUIET_CORES or time.monotonic() > deadline:
            return cores


def _identify(folder: Path, pods: dict[str, str]) -> str | None:
    if program := _KUBERNETES.get((folder / "comm").read_text().strip()):
        return program
    # The systemd cgroup driver writes a pod's UID with underscores.
    groups = (folder / "cgroup").read_text().replace("_", "-")
    component = next((component for uid, component in pods.items() if uid in groups), None)
    return component if component and component.encode() in (folder / "cmdline").read_bytes().split(b"\0") else None


def _busy_seconds() -> float:
    user, nice, system, _idle, _waiting, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / _TICKS
