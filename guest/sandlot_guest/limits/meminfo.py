"""Read /proc/meminfo, and where it shows the host's memory, cover it with a file that shows the sandbox's.

runsc takes the total from a cgroup only if it manages that cgroup itself, which it cannot do without root.
"""

from __future__ import annotations

import os

from sandlot_guest.image import system_calls

_PATH = "/proc/meminfo"


class Meminfo:
    def __init__(self) -> None:
        self._kernels = os.open(_PATH, os.O_RDONLY)
        self._cover: int | None = None
        self._total = 0
        self._shown_free: int | None = None

    def cover(self, limit: int) -> None:
        """It takes CAP_SYS_ADMIN."""
        path = "/dev/shm/meminfo"
        self._cover, self._total = os.open(path, os.O_WRONLY | os.O_CREAT, 0o444), limit >> 10
        system_calls.mount(path, _PATH, system_calls.BIND)
        os.unlink(path)
        self.show_free(limit)

    def anonymous_bytes(self) -> int:
        """Unlike Linux, gVisor counts shared memory in this figure too."""
        return 1024 * self._read()["AnonPages"]

    def shared_bytes(self) -> int:
        return 1024 * self._read()["Shmem"]

    def show_free(self, room: int) -> None:
        free = min(max(room, 0) >> 20 << 10, self._total)
        if self._cover is None or free == self._shown_free:
            return
        self._shown_free = free
        figures = {**self._read(), "MemTotal": self._total, "MemFree": free, "MemAvailable": free, "Cached": 0}
        # Its length never changes, so one write replaces it whole.
        os.pwrite(self._cover, "".join(f"{name + ':':16}{kb:10} kB\n" for name, kb in figures.items()).encode(), 0)

    def _read(self) -> dict[str, int]:
        lines = map(str.split, os.pread(self._kernels, 8192, 0).decode().splitlines())
        return {name.rstrip(":"): int(figure) for name, figure, *_ in lines}
