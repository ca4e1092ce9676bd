"""Replies that last as long as a run does.

The status line waits until the run has started, so a refusal keeps its own status. From then on something is
sent every second, so that no proxy on the way takes a silent run for a dead connection.
"""

import asyncio
import codecs
import json
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any

from fastapi import Response
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from sandlot.models.work import Encoding
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_core.resources.stored_results import dump, encode
from sandlot_gateway.server.keep_alive import ReplyWriter
from sandlot_gateway.server.routing import while_connected

NDJSON = "application/x-ndjson"
_KEEP_ALIVE_SECONDS = 1.0


class SlowReply(Response):
    """One JSON document, after as many blank lines as it takes."""

    media_type = "application/json"

    def __init__(self, work: Callable[[], Coroutine[Any, Any, bytes]], started: asyncio.Event) -> None:
        super().__init__()
        self._work = work
        self._started = started

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._writer = ReplyWriter(send, self.media_type)
        task = asyncio.create_task(self._work())
        try:
            with suppress(ClientDisconnect):
                await while_connected(receive, self._write_result(task))
        finally:
            task.cancel()

    async def _write_result(self, task: asyncio.Task[bytes]) -> None:
        await self._writer.keep_alive(task, _KEEP_ALIVE_SECONDS, self._started)
        await self._writer.write(task.result(), last=True)


class StreamedReply(SlowReply):
    """A line of JSON for each piece of output, then one for the Result."""

    media_type = NDJSON

    def __init__(self, run: RemoteRun, encoding: Encoding, offsets: Mapping[str, int]) -> None:
        super().__init__(self._follow, run.started)
        self._run = run
        self._encoding = encoding
        self._offsets = offsets
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in offsets}

    async def _follow(self) -> bytes:
        result = await self._run.result(self._on_output)
        return b"".join((b'{"type":"result","result":', await dump(result, self._encoding), b"}\n"))

    async def _on_output(self, stream: str, offset: int, data: bytes) -> None:
        end = offset + len(data)
        data = data[max(0, self._offsets[stream] - offset) :]
        if self._encoding == "utf-8":
            text = self._decoders[stream].decode(data)
            end -= len(self._decoders[stream].getstate()[0])
        else:
            text = encode(data, self._encoding)
        line = json.dumps({"type": stream, "data": text, "offset": end}) if text else ""
        await self._writer.write(f"{line}\n".encode())
