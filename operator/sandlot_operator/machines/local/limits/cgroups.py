"""Enforce a sandbox's CPU and memory limits from outside.

runsc could make the cgroups itself, but it removes them as it exits, and with them the only record that the
sandbox ran out of memory.
"""

import errno
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandlot_operator.machines.local.limits.delegation import delegated_controllers

LIMITS = ("cpu", "memory")
_MOUNT = Path("/sys/fs/cgroup")
_PERIOD_MICROSECONDS = 100_000
_REMOVE_SECONDS = 5


@dataclass(frozen=True)
class Cgroups:
    """The cgroup for each limit that can be enforced. With version 2 they are all the same one."""

    folders: dict[str, Path]

    def child(self, name: str) -> "Cgroups":
        return Cgroups({limit: folder / name for limit, folder in self.folders.items()})

    def create(self, cores: float, memory: int) -> None:
        for folder in self.folders.values():
            folder.mkdir(exist_ok=True)
        if folder_of_cpu := self.folders.get("cpu"):
            _limit_cpu(folder_of_cpu, round(min(cores, os.cpu_count() or cores) * _PERIOD_MICROSECONDS))
        if folder_of_memory := self.folders.get("memory"):
            _limit_memory(folder_of_memory, memory)

    def join_files(self) -> list[Path]:
        """A process with one thread joins by writing 0 to each of these."""
        # Moving a thread is quicker than moving a process, which makes the kernel wait on every core.
        return [folder / ("cgroup.procs" if _is_v2(folder) else "tasks") for folder in {*self.folders.values()}]

    def ran_out_of_memory(self) -> bool:
        if folder := self.folders.get("memory"):
            with suppress(FileNotFoundError):
                events = (folder / ("memory.events" if _is_v2(folder) else "memory.oom_control")).read_text()
                return dict(line.split() for line in events.splitlines()).get("oom_kill", "0") != "0"
        return False

    def remove(self) -> None:
        """End whatever is still inside, too."""
        deadline = time.monotonic() + _REMOVE_SECONDS
        for folder in self.folders.values():
            while not _try_to_remove(folder) and time.monotonic() < deadline:
                time.sleep(0.005)


def find_parents() -> Cgroups:
    """Where this process may make cgroups. With version 2 it moves to get such a place, so its children follow."""
    if _is_v2(_MOUNT):
        return Cgroups(delegated_controllers(_MOUNT, LIMITS))
    own: dict[str, str] = {}
    with suppress(FileNotFoundError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), path.lstrip("/"))
    found = {}
    for limit in LIMITS:
        if limit in own:
            # In a container, the mount's top is often the container's own cgroup.
            folder = _MOUNT / limit / own[limit]
            folder = folder if folder.exists() else _MOUNT / limit
            if os.access(folder / "tasks", os.W_OK) and os.access(folder, os.W_OK):
                found[limit] = folder
    return Cgroups(found)


def _is_v2(folder: Path) -> bool:
    return (folder / "cgroup.controllers").exists()


def _limit_cpu(folder: Path, quota: int) -> None:
    if _is_v2(folder):
        (folder / "cpu.max").write_text(f"{quota} {_PERIOD_MICROSECONDS}")
        return
    (folder / "cpu.cfs_period_us").write_text(str(_PERIOD_MICROSECONDS))
    try:
        (folder / "cpu.cfs_quota_us").write_text(str(quota))
    except OSError as error:
        if error.errno != errno.EINVAL:  # A cgroup above has a lower quota, which then applies.
            raise


def _limit_memory(folder: Path, limit: int) -> None:
    if _is_v2(folder):
        (folder / "memory.max").write_text(str(limit))
        optional = {"memory.swap.max": 0, "memory.oom.group": 1}
    else:
        (folder / "memory.limit_in_bytes").write_text(str(limit))
        optional = {"memory.memsw.limit_in_bytes": limit}
    for name, value in optional.items():
        if (folder / name).exists():
            (folder / name).write_text(str(value))


def _try_to_remove(folder: Path) -> bool:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno == errno.EBUSY:
            for pid in map(int, (folder / "cgroup.procs").read_text().split()):
                if pid:  # A process in another PID namespace is listed as 0, which to kill() means our own group.
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            return False
    return True
