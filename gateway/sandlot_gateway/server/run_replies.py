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
from sandlot_gateway.server.routing import while_connected

NDJSON = "application/x-ndjson"
_BEAT_SECONDS = 1.0


class PatientReply(Response):
    """One JSON document, after as many blanks as it takes."""

    media_type = "application/json"

    def __init__(self, work: Callable[[], Coroutine[Any, Any, bytes]], started: asyncio.Event) -> None:
        super().__init__()
        self._work = work
        self._started = started
        self._is_open = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        task = asyncio.create_task(self._work())
        try:
            with suppress(ClientDisconnect):
                await while_connected(receive, self._see_through(task))
        finally:
            task.cancel()

    async def _see_through(self, task: asyncio.Task[bytes]) -> None:
        while not (await asyncio.wait([task], timeout=_BEAT_SECONDS))[0]:
            if self._started.is_set():
                await self._write(b"\n")
        await self._write(task.result(), last=True)

    async def _write(self, data: bytes, *, last: bool = False) -> None:
        if not self._is_open:
            self._is_open = True
            extent = (b"content-length", b"%d" % len(data)) if last else (b"x-accel-buffering", b"no")
            headers = [(b"content-type", self.media_type.encode()), extent]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})


class StreamedReply(PatientReply):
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
        await self._write(f"{line}\n".encode())
