"""Run the work of one request in shared sandboxes, each piece at most once."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from sandlot.errors import RateLimitError, SandboxUnavailableError, SandlotError
from sandlot.models.results import Result
from sandlot.models.sandboxes import default_wait
from sandlot.models.work import RunSettings, Work
from sandlot_core import audit
from sandlot_core.guests import outcomes
from sandlot_core.guests.link import Link
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_gateway.services import processes
from sandlot_gateway.services.sandboxes import Sandboxes
from sandlot_gateway.services.shared.placements import Placements
from sandlot_gateway.services.shared.pool import Pool, Turn
from sandlot_gateway.services.shared.slots import Slots
from sandlot_protocol.messages.turns import Grant
from sandlot_protocol.tasks import spawn

Pools = WeakValueDictionary[str, Pool]
"""A gateway's pools. Each lasts as long as a request or one of its own tasks refers to it."""

_MOST_MISSED_TURNS = 5
_UNCERTAIN = "It may have started in a shared sandbox that is gone, so it is not run again."


class SharedRuns:
    def __init__(
        self, sandboxes: Sandboxes, pools: Pools, settings: RunSettings, wait: float | None, started: asyncio.Event
    ) -> None:
        """`started` is set once the settings have proved good."""
        slots = Slots(sandboxes, settings)
        self.key = uuid.uuid4().hex
        self._sandboxes = sandboxes
        self._pool = pools.setdefault(slots.key, Pool(slots))
        self._wait = wait or default_wait(settings.image, settings.snapshot)
        self._started = started
        self._placements: Placements | None = None
        audit.note(isolation="namespace", image=settings.image, root=settings.root or None, snapshot=settings.snapshot)

    @asynccontextmanager
    async def repeatable(self, key: str, fingerprint: str) -> AsyncIterator[None]:
        """Around the runs of a request that has an Idempotency-Key."""
        self.key, self._placements = key, Placements(self._sandboxes, key, fingerprint)
        async with self._placements.opened(self._pool.slots.running_members()):
            yield

    async def result(self, run_id: str, index: int, work: Work) -> Result:
        """This raises only for a run that has not started."""
        if placements := self._placements:
            if link := placements.earlier(index):
                self._started.set()
                return await _attached(link, run_id)
            if placements.is_lost(index):
                return outcomes.lost(run_id, SandlotError(_UNCERTAIN))
        missed = 0
        while True:
            async with self._pool.turn(self._wait, self._started) as turn:
                if placements:
                    await placements.before_start(index, turn.link)
                try:
                    return await self._run(turn, run_id, index, work)
                except SandboxUnavailableError:  # Its turn lapsed, or the sandbox had just ended.
                    if (missed := missed + 1) == _MOST_MISSED_TURNS:
                        raise

    async def _run(self, turn: Turn, run_id: str, index: int, work: Work) -> Result:
        attempt = self._placements.attempt if self._placements else 0
        run = RemoteRun(
            turn.link, run_id, work, grant=Grant(turn=turn.number, key=self.key, attempt=attempt, index=index)
        )
        self._started.set()
        try:
            return await run.result()
        except RateLimitError:
            if not run.started.is_set():
                raise
            return await _attached(turn.link, run_id)
        except asyncio.CancelledError:
            if not self._placements:  # Nobody can come back for it.
                spawn("cancel a run", _cancel(turn.link, run_id))
            raise
        finally:
            turn.is_used = run.started.is_set()


async def _attached(link: Link, run_id: str) -> Result:
    while True:
        try:
            return await RemoteRun(link, run_id).result()
        except RateLimitError:
            continue  # It has waited for the tenant's buffers, and the guest still has the output.
        except SandlotError as error:
            return outcomes.lost(run_id, error)


async def _cancel(link: Link, run_id: str) -> None:
    with suppress(SandlotError):
        await processes.cancel(link, run_id)
