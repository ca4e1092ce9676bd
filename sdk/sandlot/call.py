"""One run, seen from the client: wait for it, follow its output, feed it, signal it."""

import asyncio
import base64
import inspect
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from sandlot import standard_input
from sandlot.connection import Connection, Dropped, parse
from sandlot.errors import SandlotError
from sandlot.models.fields import Model
from sandlot.models.results import Result
from sandlot.models.work import ExecRequest, PythonRequest
from sandlot.ndjson import NDJSON, lines

_CANCEL_SECONDS = 5
_GRACE_SECONDS = 60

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
        self._chunks_received = 0
        self._timeout = request.timeout_seconds

    async def result(self, on_output: OnOutput | None = None, *, stdin: AsyncIterator[bytes] | None = None) -> Result:
        """The callback may be async. If it raises, or this is cancelled, the remote work stops too.

        With `keepStdinOpen`, the run is given the pieces of `stdin` as fast as it reads them, and then their end.
        """
        try:
            result = await (self._wait_with_stdin(on_output, stdin) if stdin else self._wait_with_retries(on_output))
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
        await standard_input.write(self._connection, self._path, data, close=close, wait=self._timeout, timeout=None)

    async def _wait_with_stdin(self, on_output: OnOutput | None, stdin: AsyncIterator[bytes]) -> Result:
        async def feed() -> None:
            await self.started.wait()
            await standard_input.feed(self._connection, self._path, stdin, self._timeout)

        # Only a streamed reply says at once that the run has started.
        result = asyncio.create_task(self._wait_with_retries(on_output or (lambda *_: None)))
        feeding = asyncio.create_task(feed())
        try:
            await asyncio.wait([result, feeding], return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                feeding.result()
            return await result
        finally:
            result.cancel()
            feeding.cancel()
            await asyncio.gather(result, feeding, return_exceptions=True)

    async def _wait_with_retries(self, on_output: OnOutput | None) -> Result:
        attempts, deadline = self._connection.attempts(), time.monotonic() + self._timeout + _GRACE_SECONDS
        while True:
            received = self._chunks_received
            try:
                return await self._read_reply(on_output)
            except Dropped:
                # A long run may be cut off many times, so until its deadline only consecutive failures count.
                if self._chunks_received > received and time.monotonic() < deadline:
                    attempts.reset()
                if not await attempts.wait():
                    raise

    async def _read_reply(self, on_output: OnOutput | None) -> Result:
        headers = {"Idempotency-Key": self.id, **({"Accept": NDJSON} if on_output else {})}
        offsets = self._offsets if on_output else None
        if self.started.is_set():
            # It is only attached to, so it cannot start again in a new sandbox of the same name.
            params = {"encoding": "base64", **(offsets or {})}
            opening = self._connection.stream("GET", self._path, params=params, headers=headers)
        else:
            opening = self._connection.stream(
                "POST", self._start_path, json=self._body, params=offsets, headers=headers
            )
        async with opening as response:
            self.started.set()
            chunks = self._counted(response.aiter_bytes())
            if not on_output:
                return parse(Result, b"".join([chunk async for chunk in chunks]))
            async for line in lines(chunks):
                event = parse(_Event, line)
                if event.result:
                    return event.result
                if event.type in ("stdout", "stderr"):
                    self._offsets[f"{event.type}Offset"] = event.offset
                    if inspect.isawaitable(delivery := on_output(event.type, base64.b64decode(event.data))):
                        await delivery
        raise Dropped("The gateway's reply ended before the result.")

    async def _counted(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for chunk in chunks:
            self._chunks_received += 1
            yield chunk
