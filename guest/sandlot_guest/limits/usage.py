"""Measure what the sandbox is using, as its limits count it."""

from __future__ import annotations

import asyncio
import os
import time
from contextlib import suppress

from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.limits.watchdog import Watchdog
from sandlot_guest.processes import process_tree
from sandlot_protocol.messages.usage import UsageReport
from sandlot_protocol.tasks import spawn

# In /proc/PID/stat, after the program's name. The times are its own, and those of the children that it has reaped.
_CPU_TICKS, _THREADS = slice(11, 15), 17
_WALK_WAIT_SECONDS = 2.0
# A walk longer than this is followed by a rest, so that polling takes little of the sandbox's CPU.
_QUICK_WALK_SECONDS, _REST_PER_WALK = 0.05, 20


class UsageMeter:
    def __init__(self, watchdog: Watchdog, disk: DiskMeter, memory_limit: int, *, in_pod: bool) -> None:
        self._in_pod = in_pod
        self._watchdog = watchdog
        self._disk = disk
        self._memory_limit = memory_limit
        self._ticks = 0
        self._disk_bytes: int | None = None
        self._walk: asyncio.Task[None] | None = None
        self._next_walk = 0.0

    async def read(self) -> UsageReport:
        disk_bytes = await self._disk_used()
        ticks = tasks = 0
        for pid in sorted(process_tree.pids()):
            with suppress(OSError, IndexError):
                fields = process_tree.stat(pid)
                ticks, tasks = ticks + sum(map(int, fields[_CPU_TICKS])), tasks + max(int(fields[_THREADS]), 1)
        # A process that is reaped after its parent was read is missed until the next look.
        self._ticks = max(self._ticks, ticks)
        return UsageReport(
            cpu_seconds=self._ticks / os.sysconf("SC_CLK_TCK"),
            memory_bytes=max(self._memory_limit - self._watchdog.free_memory(), 0),
            disk_bytes=disk_bytes,
            processes=tasks,
        )

    async def _disk_used(self) -> int:
        """While a great many files are being counted, the last count or an upper bound stands in."""
        if (not self._walk or self._walk.done()) and time.monotonic() >= self._next_walk:
            self._walk = spawn("disk usage", self._count_disk())
        if self._walk:
            await asyncio.wait([self._walk], timeout=_WALK_WAIT_SECONDS)
        return await self._disk.used() if self._disk_bytes is None else self._disk_bytes

    async def _count_disk(self) -> None:
        began = time.monotonic()
        self._disk_bytes = max(await self._disk.count(in_pod=self._in_pod), 0)
        took = time.monotonic() - began
        self._next_walk = time.monotonic() + _REST_PER_WALK * max(took - _QUICK_WALK_SECONDS, 0)
