"""Where the runs of a request with an Idempotency-Key may have gone, so that a retry runs none of them again.

Guests remember the runs. The RunReceipt lists the guests to ask, and how far the request may have got, which is written
ahead for a block of runs. It also lists the runs whose guests have gone.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from sandlot.errors import ConflictError, SandboxGoneError, SandlotError
from sandlot_core.guests.link import Link
from sandlot_core.resources.objects import EXPIRES_LABEL, RECEIPT, Key, Object, digest, name_of, uid_of
from sandlot_core.resources.receipts import Placed, ReceiptSpec
from sandlot_core.store.base import Conflict
from sandlot_gateway.services.records import key_reused
from sandlot_gateway.services.sandboxes import Sandboxes
from sandlot_protocol.messages.turns import Supersede
from sandlot_protocol.tasks import spawn

# If a gateway and a sandbox are lost together, up to this many runs that never began are `lost` too.
_BLOCK = 32
# After its request has ended. The results themselves go sooner, with their sandboxes.
_KEPT_SECONDS = 600
_CHECK_SECONDS = 0.25


class Placements:
    def __init__(self, sandboxes: Sandboxes, key: str, fingerprint: str) -> None:
        self._sandboxes = sandboxes
        self._key = key
        self._fingerprint = fingerprint
        self._place = Key(RECEIPT, sandboxes.namespace, digest(key))
        self._receipt: Object = {}
        self._placed = Placed(reached=_BLOCK)
        self._written_at = 0.0
        self._writing = asyncio.Lock()
        self._links: dict[int, Link] = {}  # Where each run went, in any attempt.

    @property
    def attempt(self) -> int:
        return self._placed.attempt

    def earlier(self, index: int) -> Link | None:
        """The sandbox in which an earlier attempt started it."""
        return self._links.get(index)

    def is_lost(self, index: int) -> bool:
        """Whether an earlier attempt may have started it in a sandbox that is gone."""
        return index in self._placed.lost

    @asynccontextmanager
    async def opened(self, likely: list[Object]) -> AsyncIterator[None]:
        """For as long as the request lasts. Listing the `likely` sandboxes at once saves a write for each."""
        self._placed.sandboxes = {uid_of(each): name_of(each) for each in likely}
        while not self._receipt:
            with suppress(Conflict):
                await self._write(self._placed)
                break
            await self._take_over()
        upkeep = spawn("keep a run receipt current", self._keep_current())
        try:
            yield
        finally:
            upkeep.cancel()

    async def before_start(self, index: int, link: Link) -> None:
        async with self._writing:
            placed = self._placed
            if link.uid not in placed.sandboxes or index >= placed.reached:
                reached = placed.reached if index < placed.reached else index + _BLOCK
                sandboxes = placed.sandboxes | {link.uid: link.key.name}
                try:
                    await self._write(placed.model_copy(update={"sandboxes": sandboxes, "reached": reached}))
                except Conflict:
                    message = "A later request with this Idempotency-Key took over."
                    raise ConflictError(message, code="superseded") from None
            self._links[index] = link

    async def _take_over(self) -> None:
        """From an earlier attempt. This leaves no receipt if that has just expired, or was written meanwhile."""
        if not (earlier := await self._sandboxes.store.fetch(self._place)):
            return
        spec = ReceiptSpec.model_validate(earlier["spec"])
        if spec.fingerprint != self._fingerprint or not spec.shared:
            raise key_reused()
        with suppress(Conflict):
            await self._write(spec.shared.model_copy(update={"attempt": spec.shared.attempt + 1}), earlier)
            await self._ask_guests()

    async def _ask_guests(self) -> None:
        sandboxes, placed, living = self._sandboxes, self._placed, {}
        for uid, name in placed.sandboxes.items():
            if (sandbox := await sandboxes.store.find(sandboxes.key(name))) and uid_of(sandbox) == uid:
                with suppress(SandboxGoneError):
                    link = Link.to(sandbox, sandboxes.store.cache, sandboxes.ring)
                    started = await link.fetch(Supersede(key=self._key, attempt=self.attempt))
                    self._links |= dict.fromkeys(started.indexes, link)
                    living[uid] = name
        if living != placed.sandboxes:
            # The next write stores this. Until then, another attempt would conclude the same.
            placed.sandboxes, placed.lost = living, sorted(set(range(placed.reached)) - self._links.keys())

    async def _keep_current(self) -> None:
        """Note the runs of each sandbox that goes, so that a retry need not doubt the others. Put off the expiry."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with suppress(SandlotError):
                await self._update()

    async def _update(self) -> None:
        async with self._writing:
            placed, cache = self._placed, self._sandboxes.store.cache
            now = filter(None, (cache.get(self._sandboxes.key(name)) for name in placed.sandboxes.values()))
            living = {uid_of(each): name_of(each) for each in now if uid_of(each) in placed.sandboxes}
            if living != placed.sandboxes or time.monotonic() > self._written_at + _KEPT_SECONDS / 2:
                lost = {*placed.lost, *(index for index, link in self._links.items() if link.uid not in living)}
                await self._write(placed.model_copy(update={"sandboxes": living, "lost": sorted(lost)}))

    async def _write(self, placed: Placed, earlier: Object | None = None) -> None:
        store, (_, namespace, name) = self._sandboxes.store, self._place
        labels = {"labels": {EXPIRES_LABEL: str(int(time.time() + _KEPT_SECONDS))}}
        spec = ReceiptSpec(fingerprint=self._fingerprint, sandbox="", shared=placed).to_json()
        if earlier := earlier or self._receipt:
            written = await store.update(RECEIPT, {**earlier, "metadata": earlier["metadata"] | labels, "spec": spec})
        else:
            written = await store.create(RECEIPT, RECEIPT.new(namespace, name, labels, spec=spec))
        self._receipt, self._placed, self._written_at = written, placed, time.monotonic()
