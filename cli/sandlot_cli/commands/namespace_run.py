"""`sandlot run --isolation namespace`. Such a run takes its input at its start, and gives its output at its end."""

import asyncio
import os
from typing import Any

import click

from sandlot import Result, SandlotError
from sandlot.batches.calls import run_one
from sandlot.batches.options import Settings
from sandlot.models.work import PythonRequest
from sandlot.standard_input import LARGE_BYTES
from sandlot_cli.options import sandbox_options
from sandlot_cli.output import display, signals
from sandlot_cli.output.standard_streams import stdin_pieces, write_stream

_SANDBOX_ONLY = {
    "secrets": "--secret",
    "credentials": "--credential",
    "name": "--name",
    "ttl": "--ttl",
    "idle": "--idle",
}
_QUIET_SECONDS = 3


def run_in_namespaces(request: PythonRequest, *, show_output: bool, options: dict[str, Any]) -> Result:
    for name, flag in _SANDBOX_ONLY.items():
        if options[name] not in (None, ()):
            raise click.UsageError(f"{flag} needs a sandbox of the run's own. Leave out --isolation namespace.")
    return asyncio.run(_run(request, show_output, Settings(sandbox_options.for_run(options))))


async def _run(request: PythonRequest, show_output: bool, settings: Settings) -> Result:
    signals.on_ending(signals.die_of)  # The gateway ends a run whose caller has gone.
    body = request.model_dump(mode="json", exclude_defaults=True, exclude={"keep_stdin_open"})
    if request.keep_stdin_open and not os.isatty(0):
        body["stdin"] = await _whole_stdin()
    result = await run_one(body, settings, key=None)
    if show_output:
        try:
            await write_stream("stdout", result.stdout_bytes)
            await write_stream("stderr", result.stderr_bytes)
        except BrokenPipeError:
            signals.die_of(signals.SIGPIPE)
        if result.truncated:
            display.complain("There was more output than a run in namespaces keeps, and some is left out.")
    return result


async def _whole_stdin() -> bytes:
    notice = "Waiting for the end of standard input. If the code needs none, add </dev/null."
    timer = asyncio.get_running_loop().call_later(_QUIET_SECONDS, display.complain, notice)
    data = bytearray()
    async for piece in stdin_pieces():
        data += piece
        if len(data) > LARGE_BYTES:
            raise SandlotError(f"With --isolation namespace, standard input is at most {display.size(LARGE_BYTES)}.")
    timer.cancel()
    return bytes(data)
