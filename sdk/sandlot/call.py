"""One run, seen from the client: wait for it, follow its output, feed it, signal it."""

import asyncio
import base64
import inspect
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from sandlot.connection import RETRY_PAUSES, Connection, Dropped, parse
from sandlot.errors import SandlotError
from sandlot.models.fields import Model
from sandlot.models.results import Result
from sandlot.models.work import ExecRequest, PythonRequest

NDJSON = "application/x-ndjson"
_CANCEL_SECONDS = 5

OnOutput = Callable[[str, bytes], object]


class _Event(Model):
    type: str
    data: str = ""
    offset: int = 0
    result: Result | None = None


class Call:
    """The request's encoding must be base64. Its id is its Idempotency-Key, so a retry never runs it twice."""

    def __init__(self, connection: Connection, sandbox: str, request: ExecRequest | PythonRequest) -> None:
        self.id = uuid.uuid4().hex
        self.started = asyncio.Event()
        self._connection = connection
        self._start_path = f"/sandboxes/{sandbox}/{'exec' if isinstance(request, ExecRequest) else 'python'}"
        self._path = f"/sandboxes/{sandbox}/runs/{self.id}"
        self._body = request.model_dump(mode="json", exclude_defaults=True)
        self._offsets = {"stdoutOffset": 0, "stderrOffset": 0}
        self._lines_heard = 0

    async def result(self, on_output: OnOutput | None = None) -> Result:
        """The callback may be async. If it raises, or this is cancelled, the remote work stops too."""
        try:
            result = await (self._follow(on_output) if on_output else self._wait())
        except BaseException as error:
            # A refused request must not be cancelled: it has no run.
            if self.started.is_set() or not isinstance(error, SandlotError):
                with suppress(SandlotError, TimeoutError):
                    await asyncio.wait_for(self.cancel(), _CANCEL_SECONDS)
            raise
        return result.with_output(base64.b64decode(result.stdout), base64.b64decode(result.stderr))

    async def cancel(self) -> None:
        await self._connection.request("POST", f"{self._path}/cancel")

    async def signal(self, name: str) -> None:
        await self._connection.request_once("POST", f"{self._path}/signal", json={"signal": name})

    async def write_stdin(self, data: bytes | AsyncIterator[bytes], *, close: bool = False) -> None:
        path = f"{self._path}/stdin"
        await self._connection.request_once("POST", path, params={"close": close}, content=data, timeout=None)

    async def _wait(self) -> Result:
        headers = {"Idempotency-Key": self.id}
        return parse(Result, await self._connection.request("POST", self._start_path, json=self._body, headers=headers))

    async def _follow(self, on_output: OnOutput) -> Result:
        pauses = iter(RETRY_PAUSES)
        while True:
            heard = self._lines_heard
            try:
                return await self._follow_once(on_output)
            except Dropped:
                # A long run may be cut off many times, so only failures in a row count.
                if self._lines_heard > heard:
                    pauses = iter(RETRY_PAUSES)
                if (pause := next(pauses, None)) is None:
                    raise
            await asyncio.sleep(pause)

    async def _follow_once(self, on_output: OnOutput) -> Result:
        options: dict[str, Any] = {
            "json": self._body,
            "params": self._offsets,
            "headers": {"Idempotency-Key": self.id, "Accept": NDJSON},
        }
        async with self._connection.stream("POST", self._start_path, **options) as response:
            self.started.set()
            async for line in _lines(response.aiter_bytes()):
                self._lines_heard += 1
                event = parse(_Event, line)
                if event.result:
                    return event.result
                if event.type in ("stdout", "stderr"):
                    self._offsets[f"{event.type}Offset"] = event.offset
                    if inspect.isawaitable(delivery := on_output(event.type, base64.b64decode(event.data))):
                        await delivery
        raise Dropped("The gateway's reply ended before the result.")


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """httpx's own line reader also splits at Unicode's line separators, which JSON strings may hold."""
    pending: list[bytes] = []
    async for chunk in chunks:
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            if (line := b"".join([*pending, part])).strip():
                yield line
            pending.clear()
        pending.append(rest)
