"""One request of a batch, sent again after each failure until all its results have come."""

import itertools
import json
import time
import uuid
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from sandlot import errors
from sandlot.batches.options import Encoded, Settings
from sandlot.connection import Dropped, parse
from sandlot.models.fields import Model
from sandlot.models.results import Result
from sandlot.ndjson import Problem, lines

_TRANSIENT_CODES = ("rate_limited", "no_capacity", "sandbox_unavailable", "superseded")
# A reply that stayed open for this long was cut on the way, perhaps by a proxy's time limit, and was not failing.
_HEALTHY_SECONDS = 1.0


class _Line(Model):
    index: int = -1
    result: Result | None = None
    problem: Problem | None = None


@dataclass
class Run:
    index: int
    """Its place in the whole batch."""
    program: Encoded
    goes_alone: bool = False


@dataclass
class Sender:
    """What the chunks of a batch share."""

    settings: Settings
    on_result: Callable[[int, Result, int], None]
    """Takes a run's index, its Result and the size of that."""
    last_heard: float = 0.0


class Chunk:
    def __init__(self, sender: Sender, runs: list[Run], concurrency: int) -> None:
        self.runs = runs
        self._sender = sender
        self._concurrency = concurrency
        self._key = uuid.uuid4().hex
        self._pending = dict(enumerate(runs))
        self._opened: float | None = None

    @property
    def running(self) -> int:
        """The most that can be running now."""
        return min(self._concurrency, len(self._pending))

    @property
    def is_whole(self) -> bool:
        return len(self._pending) == len(self.runs)

    def drop_unstarted(self) -> bool:
        """The gateway starts them in order. If this is true, send it again, to tell the gateway."""
        count = len(self._pending)
        self._pending = dict(itertools.islice(self._pending.items(), self._concurrency))
        return len(self._pending) < count

    async def send(self) -> None:
        attempts = self._sender.settings.connection.attempts()
        while self._pending:
            began, count, self._opened = time.monotonic(), len(self._pending), None
            try:
                await self._read_reply()
            except errors.SandlotError as error:
                if not (isinstance(error, Dropped) or error.code in _TRANSIENT_CODES):
                    raise
                # While the batch's other runs hold the quota, there will be room again.
                is_full = isinstance(error, errors.CapacityError)
                if is_full and self._sender.last_heard < began:
                    raise
                open_seconds = time.monotonic() - self._opened if self._opened else 0
                was_healthy = isinstance(error, Dropped) and open_seconds > _HEALTHY_SECONDS
                if is_full or was_healthy or len(self._pending) < count:
                    attempts = self._sender.settings.connection.attempts()
                if self._pending and not await attempts.wait():
                    raise

    async def _read_reply(self) -> None:
        settings = self._sender.settings
        options = settings.request_options(self._key)
        try:
            async with settings.connection.stream("POST", "/batch", content=self._body(), **options) as response:
                self._opened = time.monotonic()
                async for line in lines(self._noted(response.aiter_bytes())):
                    self._take(line)
        except errors.SandlotError as error:
            # A missing snapshot has the same code, but only a missing route's message has the path.
            if not (error.code == "not_found" and "/batch" in str(error)):
                raise
            message = f"The gateway at {settings.connection.endpoint.url} is too old to run batches. Upgrade it."
            raise errors.GatewayError(message, code="unsupported") from None
        if self._pending:
            raise Dropped("The gateway's reply ended before the last result.")

    def _body(self) -> bytes:
        skip = [place for place in range(len(self.runs)) if place not in self._pending]
        fields = self._sender.settings.sandbox_fields() | {"concurrency": self._concurrency, "skip": skip}
        runs = b",".join(run.program.data for run in self.runs)
        return b'%b,"runs":[%b]}' % (json.dumps(fields).encode().removesuffix(b"}"), runs)

    async def _noted(self, pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        async for piece in pieces:
            self._sender.last_heard = time.monotonic()
            yield piece

    def _take(self, text: bytes) -> None:
        line = parse(_Line, text)
        if problem := line.problem:
            raise Dropped(problem.detail) if problem.code == Dropped.code else problem.as_error()
        if line.result and (run := self._pending.pop(line.index, None)):
            self._sender.on_result(run.index, run.program.decoded(line.result), len(text))
