"""Feed any number of programs to a gateway through a window of bounded size.

Replies are always read at once, since a gateway keeps a result only briefly. A slow consumer holds back the next
request instead.
"""

import asyncio
import math
import os
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Iterable, Iterator, Mapping

from sandlot.batches.chunks import Chunk, Run, Sender
from sandlot.batches.options import Program, Settings
from sandlot.blocking import call_back
from sandlot.errors import InvalidRequestError, TooLargeError
from sandlot.models.batches import DEFAULT_CONCURRENCY, MAX_CONCURRENCY, invalid_run
from sandlot.models.results import Result

Programs = Iterable[Program] | AsyncIterable[Program]

# A request's runs for each that it runs at one time. Beside a fresh sandbox, a request costs nothing.
_DEPTH = {"sandbox": 1, "namespace": 16}
# In order, the runs after a slow one go on for this many full sets of requests.
_WINDOW_ROUNDS = 8
# A request waits for this share of the concurrency to be free, so that requests stay few and large.
_LEAST_SHARE = 1 / 4
_CHUNK_BYTES = 512 * 1024
_QUEUED_BYTES = 16 * 1024**2
_HELD_BYTES = 32 * 1024**2
_GATHER_SECONDS = 0.02


class Batch:
    def __init__(self, programs: Programs, settings: Settings, concurrency: int | None, *, in_order: bool) -> None:
        if isinstance(programs, str | bytes | Mapping | os.PathLike) or not isinstance(
            programs, Iterable | AsyncIterable
        ):
            kind = type(programs).__name__
            raise InvalidRequestError(f"programs is a list or an iterable, not {kind}. For one, use sandlot.run.")
        if concurrency is not None and not (type(concurrency) is int and 1 <= concurrency <= MAX_CONCURRENCY):
            raise InvalidRequestError(f"concurrency must be a whole number from 1 to {MAX_CONCURRENCY}.")
        isolation = settings.sandbox.isolation or "sandbox"
        self._programs = programs
        self._sender = Sender(settings, self._hold)
        self._concurrency = concurrency or DEFAULT_CONCURRENCY[isolation]
        self._depth = _DEPTH[isolation]
        self._in_order = in_order

        self._queued: deque[Run] = deque()
        self._sending: dict[Chunk, asyncio.Task[None]] = {}
        self._held: dict[int, tuple[Result, int]] = {}
        self._read_count = self._given_count = self._queued_bytes = self._held_bytes = 0
        self._is_read = self._is_stopped = False
        self._source_error: Exception | None = None
        self._failure: Exception | None = None
        self._gathering: asyncio.TimerHandle | None = None
        self._changed = asyncio.Event()
        self._room_made = asyncio.Event()

    async def results(self) -> AsyncGenerator[tuple[int, Result], None]:
        """An error is raised after the results that came before it. Closing this starts no more."""
        programs = self._programs
        feeding = asyncio.create_task(self._feed(programs)) if isinstance(programs, AsyncIterable) else None
        source = None if isinstance(programs, AsyncIterable) else await call_back(iter, programs)
        try:
            while True:
                if (index := self._next_index()) is not None:
                    yield index, self._release(index)
                elif self._failure:
                    raise self._failure
                elif source is not None and self._has_room():
                    await self._read_one(source)
                elif self._is_read and not (self._queued or self._sending):
                    break
                else:
                    self._changed.clear()
                    await self._changed.wait()
            if self._source_error:
                raise self._source_error
        finally:
            self._abandon()
            if feeding:
                feeding.cancel()

    def stop(self) -> None:
        """Start no more. `results` ends after those that are in progress."""
        self._is_stopped = self._is_read = True
        self._queued.clear()
        for chunk, task in self._sending.items():
            if chunk.drop_unstarted():
                task.cancel()
                self._sending[chunk] = asyncio.create_task(self._send(chunk))
        self._changed.set()

    def _abandon(self) -> None:
        self._is_stopped = self._is_read = True
        for task in self._sending.values():
            task.cancel()

    def _has_room(self) -> bool:
        full = self._concurrency * self._depth
        is_queue_full = len(self._queued) >= full or self._queued_bytes >= _QUEUED_BYTES
        return not (self._is_read or is_queue_full) and self._read_count - self._given_count < full * _WINDOW_ROUNDS

    async def _read_one(self, source: Iterator[Program]) -> None:
        def read() -> list[Program] | Exception:
            try:
                return [next(source)]
            except Exception as error:
                return error

        if isinstance(found := await call_back(read), list):
            self._add(*found)
        else:
            self._end_input(None if isinstance(found, StopIteration) else found)

    async def _feed(self, programs: AsyncIterable[Program]) -> None:
        try:
            async for program in programs:
                if self._is_stopped:
                    return
                self._add(program)
                while not self._has_room():
                    self._room_made.clear()
                    await self._room_made.wait()
        except Exception as error:
            self._end_input(error)
        else:
            self._end_input(None)

    def _add(self, program: Program) -> None:
        index, self._read_count = self._read_count, self._read_count + 1
        try:
            run = Run(index, self._sender.settings.encode(program))
        except InvalidRequestError as error:
            self._hold(index, invalid_run(index, error), 0)
            return
        self._queued.append(run)
        self._queued_bytes += len(run.program.data)
        if not self._gathering:
            self._gathering = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._end_gathering)

    def _end_gathering(self) -> None:
        self._gathering = None
        self._dispatch()

    def _end_input(self, error: Exception | None) -> None:
        self._is_read, self._source_error = True, error
        self._dispatch()

    def _dispatch(self) -> None:
        while self._queued and not self._is_stopped:
            free = self._concurrency - sum(chunk.running for chunk in self._sending)
            is_backed_up = self._held_bytes > _HELD_BYTES and (self._sending or self._next_index() is not None)
            least = 1 if self._depth == 1 else min(math.ceil(self._concurrency * _LEAST_SHARE), len(self._queued))
            if is_backed_up or free < least:
                break
            # Near the end it takes only its share of the rest, so that all the requests end together.
            share = math.ceil(len(self._queued) * free / self._concurrency) if self._is_read else len(self._queued)
            runs = self._take(min(free * self._depth, max(share, free)))
            chunk = Chunk(self._sender, runs, min(free, len(runs)))
            self._sending[chunk] = asyncio.create_task(self._send(chunk))
        self._changed.set()
        self._room_made.set()

    def _take(self, most: int) -> list[Run]:
        runs = [self._queued.popleft()]
        size = len(runs[0].program.data)
        while self._queued and len(runs) < most and not (runs[0].goes_alone or self._queued[0].goes_alone):
            if size + len(self._queued[0].program.data) > _CHUNK_BYTES:
                break
            runs.append(self._queued.popleft())
            size += len(runs[-1].program.data)
        self._queued_bytes -= size
        return runs

    async def _send(self, chunk: Chunk) -> None:
        try:
            await chunk.send()
        except Exception as error:
            if isinstance(error, TooLargeError) and chunk.is_whole:
                self._split(chunk.runs, error)
            else:
                self._failure = self._failure or error
                self._abandon()
        del self._sending[chunk]
        self._dispatch()

    def _split(self, runs: list[Run], error: TooLargeError) -> None:
        """Only the gateway knows its limits, so each is sent by itself to find those that are past one."""
        if len(runs) == 1:
            self._hold(runs[0].index, invalid_run(runs[0].index, error), 0)
        elif not self._is_stopped:
            self._queued.extendleft(Run(run.index, run.program, goes_alone=True) for run in reversed(runs))
            self._queued_bytes += sum(len(run.program.data) for run in runs)

    def _hold(self, index: int, result: Result, size: int) -> None:
        self._held[index] = result, size
        self._held_bytes += size
        self._dispatch()

    def _next_index(self) -> int | None:
        if self._in_order:
            return self._given_count if self._given_count in self._held else None
        return next(iter(self._held), None)

    def _release(self, index: int) -> Result:
        result, size = self._held.pop(index)
        self._held_bytes -= size
        self._given_count += 1
        self._dispatch()
        return result
