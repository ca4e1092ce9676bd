"""Run code in a sandbox, tied to this process's standard streams and signals."""

import asyncio
import math
import signal
import sys
from collections.abc import Awaitable
from typing import Any

from sandlot import AsyncSandbox, Result, SandlotError
from sandlot.call import Call
from sandlot.models.sandboxes import default_wait
from sandlot.models.work import ExecRequest, PythonRequest
from sandlot_cli.main import RUN_FAILED
from sandlot_cli.output import signals, windows_console
from sandlot_cli.output.standard_streams import stdin_pieces, write_stream

# The sandbox expires this long after the longest start and run, in case this process is killed before it cleans up.
_SPARE_SECONDS = 60


def run_attached(request: ExecRequest | PythonRequest, *, show_output: bool, sandbox: str | dict[str, Any]) -> Result:
    """`sandbox` is the name of one, or the arguments with which to create a fresh one.

    If a signal or a closed stdout ends the run, this cleans up and then dies of that signal, as `python` does.
    """
    return asyncio.run(_AttachedRun(request, show_output, sandbox).run())


def exit_status(result: Result) -> int:
    return RUN_FAILED if result.exit_code is None else result.exit_code or int(not result.ok)


class _AttachedRun:
    def __init__(self, request: ExecRequest | PythonRequest, show_output: bool, sandbox: str | dict[str, Any]) -> None:
        self._sandbox = sandbox
        self._request = request
        self._show_output = show_output
        self._call: Call | None = None
        self._interrupt: asyncio.Task[None] | None = None
        self._ending: int | None = None
        self._work: asyncio.Task[Result]

    async def run(self) -> Result:
        self._work = asyncio.create_task(self._in_sandbox())
        signals.on_ending(self._on_signal)
        if sys.platform == "win32":
            windows_console.prepare(raw=False)
        else:
            # A background job's read of the terminal then fails, instead of stopping code that may never read.
            signal.signal(signal.SIGTTIN, signal.SIG_IGN)
        await asyncio.wait([self._work])
        if self._ending:
            signals.die_of(self._ending)
        result = self._work.result()
        # A shell leaves its loop only if the child died of the signal.
        if self._interrupt and self._show_output and result.exit_code == 128 + signal.SIGINT:
            signals.die_of(signal.SIGINT)
        return result

    async def _in_sandbox(self) -> Result:
        if isinstance(self._sandbox, str):
            opening: Awaitable[AsyncSandbox] = AsyncSandbox.connect(self._sandbox)
        else:
            wait = default_wait(self._sandbox.get("image"), self._sandbox.get("snapshot"))
            ttl = math.ceil(wait + self._request.timeout_seconds) + _SPARE_SECONDS
            options: dict[str, Any] = {"ttl_seconds": ttl, **self._sandbox}
            opening = AsyncSandbox.create(**options)
        async with await opening as box:
            call = self._call = box.call(type(self._request), dict(self._request))
            return await call.result(self._on_output, stdin=stdin_pieces() if self._request.keep_stdin_open else None)

    def _on_signal(self, number: int) -> None:
        if self._ending:
            signals.die_of(number)
        elif number == signal.SIGINT and not self._interrupt and self._call and self._call.started.is_set():
            self._interrupt = asyncio.create_task(self._pass_on_interrupt(self._call))
        else:
            self._end(number)

    async def _pass_on_interrupt(self, call: Call) -> None:
        try:
            await call.signal("SIGINT")
        except SandlotError:
            self._end(signal.SIGINT)

    def _end(self, number: int) -> None:
        if not self._ending:
            self._ending = number
            self._work.cancel()

    async def _on_output(self, stream: str, data: bytes) -> None:
        try:
            if self._show_output:
                await write_stream(stream, data)
        except BrokenPipeError:
            self._end(signals.SIGPIPE)
