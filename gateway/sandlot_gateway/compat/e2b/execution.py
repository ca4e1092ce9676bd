"""The reply to /execute: a line of JSON for each thing that a cell prints, shows or raises."""

import asyncio
import codecs
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pydantic_core
from fastapi import Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.errors import SandlotError
from sandlot.models.results import Result
from sandlot_core.guests import outcomes
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_gateway.compat.e2b.connect import KEEP_ALIVE_SECONDS
from sandlot_gateway.server import routing
from sandlot_gateway.server.keep_alive import ReplyWriter
from sandlot_gateway.server.run_replies import NDJSON
from sandlot_gateway.services import contexts, processes
from sandlot_protocol.constants import MAIN_RESULT_TYPE, MAX_OUTPUTS, TABLE_TYPE

Line = dict[str, Any]

# As Jupyter does, gather what is printed for a moment. One `print` is several writes, and callers expect one message.
_GATHER_SECONDS = 0.1
_GATHERED_CHARACTERS = 32 * 1024
_TOO_MANY_RESULTS = f"sandlot: Results were left out. A cell gives at most {MAX_OUTPUTS}, and 16 MiB in all.\n"
_FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    TABLE_TYPE: "data",
}


class Execution(Response):
    """A caller that hangs up has reached its timeout, so the cell is interrupted."""

    def __init__(self, link: Link, run: RemoteRun, count: int) -> None:
        super().__init__()
        self._link = link
        self._run = run
        self._count = count
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")}
        self._gathered = dict.fromkeys(self._decoders, "")
        self._has_output = asyncio.Event()
        self._writing = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._writer = ReplyWriter(send, NDJSON)
        try:
            await routing.while_connected(receive, self._tell())
        except ClientDisconnect:
            with suppress(SandlotError):
                await processes.cancel(self._link, self._run.id)

    async def _tell(self) -> None:
        flushing = asyncio.create_task(self._keep_flushing())
        try:
            result = await self._run.result(self._on_output)
            if flushing.done():
                flushing.result()  # It could not write, so output is missing.
        except SandlotError as error:
            if not self._writer.has_begun:
                raise
            result = outcomes.lost(self._run.id, error)
        else:
            for name, decoder in self._decoders.items():
                self._gathered[name] += decoder.decode(b"", final=True)
            if contexts.lacks_results(result):
                self._gathered["stderr"] += _TOO_MANY_RESULTS
            await self._flush()
        finally:
            flushing.cancel()
        for line in _ending(result):
            await self._write(line)
        await self._write({"type": "end_of_execution"}, last=True)

    async def _on_output(self, stream: str, _offset: int, data: bytes) -> None:
        if not self._writer.has_begun:
            await self._write({"type": "number_of_executions", "execution_count": self._count})
        self._gathered[stream] += self._decoders[stream].decode(data)
        if len(self._gathered[stream]) >= _GATHERED_CHARACTERS:
            await self._flush()
        elif data:
            self._has_output.set()

    async def _keep_flushing(self) -> None:
        await self._run.started.wait()
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._has_output.wait()
            except TimeoutError:
                await self._write({"type": "keepalive"})  # A blank line would make the SDKs raise.
            else:
                await asyncio.sleep(_GATHER_SECONDS)
                await self._flush()

    async def _flush(self) -> None:
        async with self._writing:
            self._has_output.clear()
            for stream in self._gathered:
                if text := self._gathered[stream]:
                    self._gathered[stream] = ""
                    await self._write({"type": stream, "text": text, "timestamp": time.time_ns()})

    async def _write(self, line: Line, *, last: bool = False) -> None:
        data = pydantic_core.to_json(line, inf_nan_mode="null")
        for character in "\x85\u2028\u2029":  # Python's SDK ends a line at these too.
            data = data.replace(character.encode(), b"\\u%04x" % ord(character))
        await self._writer.write(data + b"\n", last=last)


def _ending(result: Result) -> Iterator[Line]:
    yield from map(_shown, result.outputs)
    if error := result.error:
        yield {"type": "error", "name": error.type, "value": error.message, "traceback": error.traceback}
    elif not result.ok:
        yield {"type": "error", "name": "ExitCode", "value": str(result.exit_code), "traceback": ""}


def _shown(bundle: dict[str, Any]) -> Line:
    line = {_FORMATS[kind]: value for kind, value in bundle.items() if kind in _FORMATS}
    # E2B gives a string's `repr` without its quotes.
    if len(text := line.get("text", "")) > 1 and text[0] == text[-1] and text[0] in "'\"":
        line["text"] = text[1:-1]
    extra = {kind: value for kind, value in bundle.items() if kind not in _FORMATS and kind != MAIN_RESULT_TYPE}
    return {**line, "type": "result", "is_main_result": MAIN_RESULT_TYPE in bundle, "extra": extra}
