"""A program that the guest keeps running."""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from sandlot_guest.files import paths
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Child, Children
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_protocol.tasks import spawn

_KEPT_BYTES = 600
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_HEALTHY_SECONDS = 20
_EXIT_SECONDS = 15


class Service:
    def __init__(self, children: Children, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self.env = env
        self.stderr_tail = b""
        self._children = children
        self._argv = argv
        self._child: Child | None = None
        self.is_wanted = asyncio.Event()
        self.is_wanted.set()

    @property
    def tag(self) -> int | None:
        return self._child.tag if self._child else None

    async def keep_running(self, prepare: Callable[[], Awaitable[None]]) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            await self.is_wanted.wait()
            started = time.monotonic()
            try:
                await prepare()
                if self.is_wanted.is_set():
                    await self._run_once()
            except OSError as error:
                self.stderr_tail = str(error).encode(errors="replace")
            pause = _SHORTEST_PAUSE if time.monotonic() - started > _HEALTHY_SECONDS else min(2 * pause, _LONGEST_PAUSE)
            await asyncio.sleep(pause)

    async def suspend(self) -> None:
        """Let it write out what it holds and exit, and do not start it again until `resume`."""
        self.is_wanted.clear()
        if child := self._child:
            with suppress(ProcessLookupError):
                os.kill(child.pid, signal.SIGINT)
            await asyncio.wait([child.exit], timeout=_EXIT_SECONDS)
            process_tree.kill(child.tag)
            await asyncio.wait([child.exit], timeout=_EXIT_SECONDS)

    def resume(self) -> None:
        self.is_wanted.set()

    def restart(self) -> None:
        if self._child:
            self._child.discard()

    async def _run_once(self) -> None:
        self._child = child = self._children.start(self._argv, self.env, paths.HOME)
        child.close_inputs()
        for pipe in child.outputs.values():
            spawn("service output", self._drain(pipe))
        await child.exit
        self._child = None
        process_tree.kill(child.tag)

    async def _drain(self, pipe: ReadEnd) -> None:
        while not pipe.closed:
            await pipe.ready()
            self.stderr_tail = (self.stderr_tail + pipe.take())[-_KEPT_BYTES:]
