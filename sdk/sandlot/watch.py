"""The changes in a sandbox's folder, as they happen."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, Self

from sandlot import errors
from sandlot.blocking import blocking
from sandlot.connection import Connection, Dropped, parse
from sandlot.models.fields import Model
from sandlot.models.files import FileChange
from sandlot.ndjson import Problem, lines

# Beyond these, changes wait in the sandbox, which says so if it has to drop any.
_READ_AHEAD = 1000


class _Line(Model):
    type: str
    path: str = ""
    error: Problem | None = None


class AsyncWatch:
    """Iterating gives each change until it is closed. If the watch ends for another reason, that is raised."""

    def __init__(self) -> None:
        self._changes: asyncio.Queue[FileChange | None] = asyncio.Queue(_READ_AHEAD)
        self._started = asyncio.Event()
        self._path = ""
        self._failure: Exception | None = None
        self._is_closed = False
        self._reading: asyncio.Task[None]

    @classmethod
    async def _start(cls, connection: Connection, route: str, query: dict[str, Any]) -> Self:
        watch = cls()
        watch._reading = asyncio.create_task(watch._follow(connection, route, query))
        try:
            await watch._started.wait()
        except BaseException:
            await watch.close()
            raise
        if watch._failure and not watch._path:
            raise watch._failure
        return watch

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[FileChange]:
        while change := await self.read():
            yield change

    @property
    def path(self) -> str:
        """The folder's absolute path."""
        return self._path

    async def read(self, *, timeout: float | None = None) -> FileChange | None:
        """The next change, or None once it is closed. Raises TimeoutError if none comes in time."""
        while not self._is_closed:
            if self._failure and self._changes.empty():
                raise self._failure
            async with asyncio.timeout(timeout):
                if change := await self._changes.get():
                    return change
        return None

    async def close(self) -> None:
        self._is_closed = True
        self._wake_reader()
        self._reading.cancel()
        await asyncio.wait([self._reading])

    def _wake_reader(self) -> None:
        with suppress(asyncio.QueueFull):
            self._changes.put_nowait(None)

    async def _follow(self, connection: Connection, route: str, query: dict[str, Any]) -> None:
        attempts = connection.attempts()
        try:
            while True:
                try:
                    async with connection.stream("GET", route, params=query) as response:
                        async for line in lines(response.aiter_bytes()):
                            await self._take(line)
                    raise Dropped("The gateway closed the connection.")
                except Dropped as error:
                    if self._path:
                        raise errors.GatewayError(f"The watch broke off, so changes may be missed. {error}") from None
                    if not await attempts.wait():
                        raise
        except Exception as error:
            self._failure = error
            self._started.set()
            self._wake_reader()

    async def _take(self, text: bytes) -> None:
        if (line := parse(_Line, text)).error:
            raise line.error.as_error()
        if line.type == "watching":
            self._path = line.path
            self._started.set()
        else:
            await self._changes.put(parse(FileChange, text))


class Watch:
    """Iterating gives each change until it is closed. If the watch ends for another reason, that is raised."""

    def __init__(self, twin: AsyncWatch) -> None:
        self._async = twin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[FileChange]:
        while change := self.read():
            yield change

    @property
    def path(self) -> str:
        """The folder's absolute path."""
        return self._async.path

    read = blocking(AsyncWatch.read)
    close = blocking(AsyncWatch.close)
