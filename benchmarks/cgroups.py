"""What a pod uses, as its node's kernel counts it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

_MOUNT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class PodUsage:
    memory: Path
    cpu: Path

    @classmethod
    def of(cls, uid: str) -> Self:
        if _is_v2():
            return cls(folder := _find(_MOUNT, uid), folder)
        return cls(_find(_MOUNT / "memory", uid), _find(_MOUNT / "cpuacct", uid))

    def working_set_bytes(self) -> int:
        """The kubelet's measure: all that is charged to the pod, less the file cache that it has stopped using."""
        counts = _counts(self.memory / "memory.stat")
        if _is_v2():
            return int((self.memory / "memory.current").read_text()) - counts["inactive_file"]
        return int((self.memory / "memory.usage_in_bytes").read_text()) - counts["total_inactive_file"]

    def cpu_seconds(self) -> float:
        if _is_v2():
            return _counts(self.cpu / "cpu.stat")["usage_usec"] / 1e6
        return int((self.cpu / "cpuacct.usage").read_text()) / 1e9


def _is_v2() -> bool:
    return (_MOUNT / "cgroup.controllers").exists()


def _find(root: Path, uid: str) -> Path:
    # Under systemd the hyphens become underscores.
    if found := next(root.rglob(f"*pod{uid.replace('-', '[-_]')}*"), None):
        return found
    raise RuntimeError(f"There is no cgroup for the pod {uid} under {root}. Run this on the cluster's machine.")


def _counts(file: Path) -> dict[str, int]:
    return {name: int(count) for name, count in map(str.split, file.read_text().splitlines())}
