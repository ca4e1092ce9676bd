"""How long the sandbox has had no call, connection or running job, and whether it takes calls now."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Children
from sandlot_guest.runs.registry import Runs
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.base import Request
from sandlot_protocol.messages.files import DeletePath, MakeFolder, MovePath, ReplaceText, UnpackFolder, WriteFile

_WRITES = (WriteFile, UnpackFolder, DeletePath, MakeFolder, MovePath, ReplaceText)


class Activity:
    def __init__(self, runs: Runs, children: Children, services: Callable[[], set[int | None]]) -> None:
        """`services` gives the tags of programs that only wait to be called: the browser, and MCP servers."""
        self.is_closed = False
        self._runs = runs
        self._children = children
        self._services = services
        self._serving: dict[asyncio.Task[Any], Request[Any]] = {}
        self._last_used = time.monotonic()
        self._had_jobs = False

    @contextmanager
    def serving(self, request: Request[Any]) -> Iterator[None]:
        if self.is_closed:
            raise Refusal("sandbox_pausing", "The sandbox is being paused. Try again, which wakes it.")
        task = asyncio.current_task()
        assert task
        self._serving[task] = request
        try:
            yield
        finally:
            del self._serving[task]
            self._last_used = time.monotonic()

    def idle_seconds(self) -> float:
        had_jobs, self._had_jobs = self._had_jobs, self._has_jobs()
        # A job that has ended since the last look may have ended just now.
        if self._serving or self._runs.active or self._had_jobs or had_jobs:
            self._last_used = time.monotonic()
        return time.monotonic() - max(self._last_used, self._runs.last_ended)

    async def close(self) -> None:
        """A write that is under way is broken off, since its caller must not hear that it was kept."""
        self.is_closed = True
        if writes := [task for task, request in self._serving.items() if isinstance(request, _WRITES)]:
            for task in writes:
                task.cancel()
            await asyncio.wait(writes)

    def reopen(self) -> None:
        self.is_closed, self._last_used = False, time.monotonic()

    def _has_jobs(self) -> bool:
        """What a call, a terminal or a session left running. An interpreter that waits for a cell is no job."""
        services = self._services()
        return any(not (self._children.is_ours(each.pid) or each.tag in services) for each in process_tree.living())
