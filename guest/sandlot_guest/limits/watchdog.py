"""Stop code that passes the memory or disk limit before the host has to end the whole sandbox.

This is a courtesy that keeps the sandbox's files and names the cause. The limits that protect others are
enforced from outside, a little higher.
"""

from __future__ import annotations

import asyncio
import os
from collections import defaultdict
from contextlib import suppress

from sandlot_guest.browser.desktop import Desktop
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.limits.meminfo import Meminfo
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Children
from sandlot_guest.processes.process_tree import Process
from sandlot_guest.python.interpreters import Interpreters
from sandlot_guest.runs.registry import Runs

_FASTEST_GROWTH = 2 * 1024**3  # Bytes a second. The next look comes before code this fast could reach a limit.
_SHORTEST_PAUSE, _BUSY_PAUSE, _IDLE_PAUSE = 0.01, 0.2, 2.0
# What gVisor's kernel spends on a process. The host counts it, but /proc/meminfo does not.
_BYTES_PER_PROCESS = 1024 * 1024
# The host also counts Chromium's code and the buffers that it maps from /tmp, and a look takes longer beside it.
_BROWSER_RESERVE = 384 * 1024 * 1024
_COUNT_SECONDS = 1.0
# Chromium starts and ends about this many threads between two counts.
_THREAD_DRIFT = 16


class Watchdog:
    def __init__(
        self,
        runs: Runs,
        children: Children,
        disk: DiskMeter,
        memory_limit: int,
        meminfo: Meminfo,
        interpreters: Interpreters,
        desktop: Desktop | None,
    ) -> None:
        self._meminfo = meminfo
        self._desktop = desktop
        self._interpreters = interpreters
        self._runs = runs
        self._children = children
        self._disk = disk
        self._last_pids: list[int] = []
        self._had_user_processes = False
        self._memory_limit = memory_limit + self._memory_used()  # The guest's own memory is not the user's.
        if desktop:
            self._memory_limit -= min(_BROWSER_RESERVE, memory_limit // 4)

    async def watch_memory_and_processes(self) -> None:
        while True:
            room = self.free_memory()
            self._meminfo.show_free(room)
            if room < 0:
                with process_tree.all_stopped_if_many():
                    self._kill_largest()
                await asyncio.sleep(_BUSY_PAUSE)  # The memory comes back only as they exit.
            if self._runs.active and self._children.at_limit():
                for run in self._runs.active:
                    run.met_process_limit = True
            await self._pause(room)

    async def watch_disk(self) -> None:
        while True:
            used = await self._disk.used()
            for terminal in self._runs.terminals:
                terminal.note_overflows(self._disk.overflows)
            for run in self._runs.active:
                if self._disk.overflows > run.earlier_overflows:
                    run.stop("disk")
            await self._pause(abs(self._disk.limit - used))

    async def watch_threads(self) -> None:
        """A browser's threads take a good part of the process limit, and counting them is too slow for every look."""
        while True:
            await self._runs.busy.wait()
            self._children.threads = sum(map(_extra_threads, process_tree.pids())) + _THREAD_DRIFT
            await asyncio.sleep(_COUNT_SECONDS)

    def free_memory(self) -> int:
        return self._memory_limit - self._memory_used()

    def _memory_used(self) -> int:
        return self._meminfo.anonymous_bytes() + _BYTES_PER_PROCESS * len(process_tree.pids())

    def _kill_largest(self) -> None:
        if self._runs.is_shared:  # The one run is the cause, even if its memory is in files or it has dropped its tag.
            for run in self._runs.active:
                run.stop("memory")
            return
        # The browser's processes share much, so their sum would outweigh a real hog. Each stands alone, and
        # the price of a greedy page is then just its tab. Nor does a fork server take its workers with it.
        apart = self._own_tags()
        groups: defaultdict[tuple[int, int | None], list[Process]] = defaultdict(list)
        for process in process_tree.living():
            groups[process.tag, process.pid if process.tag in apart else None].append(process)
        if not groups:
            return
        group = max(groups.values(), key=_pages)
        largest = max(group, key=lambda process: process.resident_pages)
        runs = [run for run in self._runs.active if run.tag == largest.tag]
        # A tag may cover more than the hog: a terminal's shell and its other jobs, or a session's interpreter.
        job = [process for process in group if process.group == largest.group]
        if guilty := next((part for part in ([largest], job) if 2 * _pages(part) >= _pages(group)), None):
            process_tree.kill_only(guilty)
        else:
            process_tree.kill(largest.tag)
        for run in runs:
            run.stop("memory")

    def _own_tags(self) -> set[int | None]:
        return {*self._interpreters.tags, *(self._desktop.tags if self._desktop else ())}

    def _has_user_processes(self) -> bool:
        """With no run active, these are terminals, sessions, MCP servers and what runs left behind."""
        if (pids := process_tree.pids()) != self._last_pids:
            own, spares = self._own_tags(), len(self._interpreters.tags)
            self._last_pids = pids
            self._had_user_processes = sum(process.tag not in own for process in process_tree.living()) > spares
        return self._had_user_processes

    async def _pause(self, room: int) -> None:
        if not (self._runs.active or self._has_user_processes()):
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._runs.busy.wait(), _IDLE_PAUSE)
        await asyncio.sleep(min(max(room / _FASTEST_GROWTH, _SHORTEST_PAUSE), _BUSY_PAUSE))


def _pages(processes: list[Process]) -> int:
    return sum(process.resident_pages for process in processes)


def _extra_threads(pid: int) -> int:
    try:
        return max(len(os.listdir(f"/proc/{pid}/task")) - 1, 0)
    except OSError:
        return 0
