"""A command that runs in the background. It outlives the caller, and any client can take it up by its id."""

import asyncio
import base64
import math
import time
import uuid
from contextlib import suppress
from urllib.parse import quote

from sandlot import standard_input
from sandlot.blocking import blocking
from sandlot.connection import Connection, checked, parse
from sandlot.errors import InvalidRequestError, SandlotError, ServerStartError
from sandlot.models.processes import (
    DEFAULT_KEPT_BYTES,
    MAX_WAIT_SECONDS,
    PORT_WAIT_SECONDS,
    OutputRequest,
    ProcessInfo,
    ProcessOutput,
    StartRequest,
)
from sandlot.models.results import Result
from sandlot.models.work import MAX_OUTPUT_BYTES
from sandlot.text_callbacks import OnText, TextCallbacks

_NOT_READING_SECONDS = 2
_KILL_SECONDS = 5
# An event loop keeps no task alive by itself.
_feeders: set[asyncio.Task[None]] = set()


class AsyncProcess:
    def __init__(self, connection: Connection, sandbox: str, info: ProcessInfo) -> None:
        self.id = info.id
        self.info = info
        self._connection = connection
        self._route = f"/sandboxes/{sandbox}/runs/{quote(info.id, safe='')}"
        self._offsets = {"stdout_offset": 0, "stderr_offset": 0}
        self._input_failure: Exception | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.info.status}>"

    @property
    def pid(self) -> int | None:
        return self.info.pid

    async def refresh(self) -> ProcessInfo:
        """Read its state into `info` again."""
        return (await self._output(limit=4)).process

    async def read(self, *, wait: float = 0) -> ProcessOutput:
        """What it has written since the last `read`. If that is nothing, wait up to `wait` seconds, at most 30."""
        output = await self._output(wait=wait, limit=DEFAULT_KEPT_BYTES, **self._offsets)
        self._offsets = _offsets_after(output)
        return output

    async def wait(
        self, *, timeout: float | None = None, on_stdout: OnText | None = None, on_stderr: OnText | None = None
    ) -> Result:
        """Its Result, with the output that is kept. After `timeout` this raises TimeoutError, and the process goes on.

        The callbacks get what `read` has not given, as it comes.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        callbacks = TextCallbacks(on_stdout, on_stderr)
        while True:
            wait = min(max(0, deadline - time.monotonic()), MAX_WAIT_SECONDS)
            if callbacks:
                output = await self._output(wait=wait, encoding="base64", **self._offsets)
                self._offsets = _offsets_after(output)
                await callbacks.deliver("stdout", base64.b64decode(output.stdout))
                await callbacks.deliver("stderr", base64.b64decode(output.stderr))
            else:
                output = await self._output(wait=wait, until_end=True, limit=4)
            if (result := output.process.result) and not (callbacks and output.more):
                await callbacks.finish()
                return result.with_output(*await self._kept_output())
            if output.process.running and time.monotonic() >= deadline:
                raise TimeoutError(f"Process {self.id} is still running after {timeout} s.")

    async def write(self, data: bytes | str = b"", *, close: bool = False) -> None:
        """Feed its standard input, and with `close`, end it."""
        await standard_input.write(self._connection, self._route, data, close=close)

    async def signal(self, name: str) -> None:
        """Send a signal, such as "SIGINT", to its process group."""
        await self._connection.request_once("POST", f"{self._route}/signal", json={"signal": name})

    async def kill(self) -> None:
        """End it and every process that it started."""
        await self._connection.request("POST", f"{self._route}/cancel")

    async def _feed(self, stdin: standard_input.Pieces, timeout: float | None) -> None:
        """Return once all is sent, or the process has stopped reading. The rest is then sent in the background."""
        progressed = asyncio.Event()

        async def watched() -> standard_input.Pieces:
            async for piece in stdin:
                progressed.set()
                yield piece

        async def feed() -> None:
            try:
                await standard_input.feed(self._connection, self._route, watched(), timeout)
            except Exception as error:
                self._input_failure = error
                await self._abandon()
            except asyncio.CancelledError:
                await self._abandon()
                raise

        _feeders.add(feeder := asyncio.create_task(feed()))
        feeder.add_done_callback(_feeders.discard)
        try:
            while not (await asyncio.wait([feeder], timeout=_NOT_READING_SECONDS))[0] and progressed.is_set():
                progressed.clear()
        except asyncio.CancelledError:
            feeder.cancel()
            await asyncio.wait([feeder])
            raise
        if self._input_failure:
            raise self._input_failure

    async def _abandon(self) -> None:
        with suppress(SandlotError, TimeoutError):
            await asyncio.wait_for(self.kill(), _KILL_SECONDS)

    async def _output(self, **fields: object) -> ProcessOutput:
        with checked():
            query = OutputRequest.model_validate(fields).to_json()
        output = parse(ProcessOutput, await self._connection.request("GET", f"{self._route}/output", params=query))
        if self._input_failure:
            raise self._input_failure
        self.info = output.process
        return output

    async def _kept_output(self) -> tuple[bytes, bytes]:
        stdout, stderr, offsets = b"", b"", dict[str, int]()
        for _ in range(MAX_OUTPUT_BYTES // DEFAULT_KEPT_BYTES):
            output = await self._output(encoding="base64", limit=DEFAULT_KEPT_BYTES, **offsets)
            stdout, stderr = stdout + base64.b64decode(output.stdout), stderr + base64.b64decode(output.stderr)
            offsets = _offsets_after(output)
            if not output.more:
                break
        return stdout, stderr


async def start_process(
    connection: Connection, sandbox: str, request: StartRequest, stdin: standard_input.Pieces | None
) -> AsyncProcess:
    """`stdin` is the input that is not in the request."""
    if request.port and stdin:
        raise InvalidRequestError("With `port`, give `stdin` as text or bytes, up to 23 MiB, or `write` it afterwards.")
    process = AsyncProcess(connection, sandbox, ProcessInfo(id=uuid.uuid4().hex, running=True))
    options = {"json": request.to_json(), "headers": {"Idempotency-Key": process.id}}
    timeout = (request.port_timeout_seconds or PORT_WAIT_SECONDS) + 60
    try:
        reply = await connection.request("POST", f"/sandboxes/{sandbox}/processes", timeout=timeout, **options)
    except ServerStartError as error:
        with suppress(SandlotError, TimeoutError):
            error.result = await process.wait(timeout=0)
        raise
    except asyncio.CancelledError:
        if request.port:  # The caller would never learn of it.
            await process._abandon()
        raise
    process.info = parse(ProcessInfo, reply)
    if stdin:
        await process._feed(stdin, request.timeout_seconds)
    return process


def _offsets_after(output: ProcessOutput) -> dict[str, int]:
    return {"stdout_offset": output.stdout_offset, "stderr_offset": output.stderr_offset}


class Process:
    def __init__(self, twin: AsyncProcess) -> None:
        self._async = twin
        self.id = twin.id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.info.status}>"

    @property
    def info(self) -> ProcessInfo:
        return self._async.info

    @property
    def pid(self) -> int | None:
        return self._async.pid

    refresh = blocking(AsyncProcess.refresh)
    read = blocking(AsyncProcess.read)
    wait = blocking(AsyncProcess.wait)
    write = blocking(AsyncProcess.write)
    signal = blocking(AsyncProcess.signal)
    kill = blocking(AsyncProcess.kill)
