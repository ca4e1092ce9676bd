"""Where the runs of a request with an Idempotency-Key may have gone, so that a retry runs none of them again.

Guests remember the runs. The RunReceipt lists the guests to ask, and how far the request may have got. It is written
ahead, for a block of runs at a time.
"""

import asyncio
import time
from contextlib import suppress

from sandlot.errors import ConflictError, SandboxGoneError
from sandlot_core.guests.link import Link
from sandlot_core.resources.objects import EXPIRES_LABEL, RECEIPT, Key, Object, digest, name_of, uid_of
from sandlot_core.resources.receipts import ReceiptSpec
from sandlot_core.store.base import Conflict
from sandlot_gateway.services.fresh_runs import RECEIPT_SECONDS
from sandlot_gateway.services.records import key_reused
from sandlot_gateway.services.sandboxes import Sandboxes
from sandlot_protocol.messages.turns import Supersede

# If a connection and a sandbox are both lost, up to this many runs that never began are `lost` too.
_BLOCK = 32


class Placements:
    def __init__(self, sandboxes: Sandboxes, key: str, fingerprint: str, longest_timeout: float) -> None:
        self._sandboxes = sandboxes
        self._key = key
        self._place = Key(RECEIPT, sandboxes.namespace, digest(key))
        self._seconds = longest_timeout + RECEIPT_SECONDS
        self._spec = ReceiptSpec(fingerprint=fingerprint, sandbox="", attempt=0, shared={}, reached=_BLOCK)
        self._receipt: Object = {}
        self._writing = asyncio.Lock()
        self._earlier: dict[str, Link] = {}
        self._uncertain = 0

    @property
    def attempt(self) -> int:
        return self._spec.attempt or 0

    async def open(self, likely: list[Object]) -> None:
        """`likely` are the sandboxes that run now. Listing them at once saves a write for each."""
        store = self._sandboxes.store
        spec = self._spec.model_copy(update={"shared": {uid_of(each): name_of(each) for each in likely}})
        with suppress(Conflict):
            receipt = RECEIPT.new(self._place.namespace, self._place.name, self._expiry(), spec=spec.to_json())
            self._receipt, self._spec = await store.create(RECEIPT, receipt), spec
            return
        while earlier := await store.fetch(self._place):
            self._receipt, spec = earlier, ReceiptSpec.model_validate(earlier["spec"])
            if spec.fingerprint != self._spec.fingerprint:
                raise key_reused()
            with suppress(Conflict):
                await self._write(spec.model_copy(update={"attempt": (spec.attempt or 0) + 1}))
                await self._ask_guests()
                return
        await self.open(likely)  # It expired just now.

    def earlier(self, run_id: str) -> Link | None:
        """The sandbox in which an earlier attempt started it."""
        return self._earlier.get(run_id)

    def is_uncertain(self, index: int) -> bool:
        """Whether an earlier attempt may have started it in a sandbox that is gone."""
        return index < self._uncertain

    async def before_start(self, index: int, link: Link) -> None:
        async with self._writing:
            shared, reached = self._spec.shared or {}, self._spec.reached or 0
            if link.uid in shared and index < reached:
                return
            further = reached if index < reached else index + _BLOCK
            spec = self._spec.model_copy(update={"shared": {**shared, link.uid: link.key.name}, "reached": further})
            try:
                await self._write(spec)
            except Conflict:
                raise ConflictError("A later request with this Idempotency-Key took over.", code="superseded") from None

    async def _write(self, spec: ReceiptSpec) -> None:
        receipt = {**self._receipt, "metadata": self._receipt["metadata"] | self._expiry(), "spec": spec.to_json()}
        self._receipt, self._spec = await self._sandboxes.store.update(RECEIPT, receipt), spec

    def _expiry(self) -> Object:
        return {"labels": {EXPIRES_LABEL: str(int(time.time() + self._seconds))}}

    async def _ask_guests(self) -> None:
        sandboxes = self._sandboxes
        for uid, name in (self._spec.shared or {}).items():
            sandbox = await sandboxes.store.find(sandboxes.key(name))
            with suppress(SandboxGoneError):
                if sandbox and uid_of(sandbox) == uid:
                    link = Link.to(sandbox, sandboxes.store.cache, sandboxes.ring)
                    started = await link.fetch(Supersede(key=self._key, attempt=self.attempt))
                    self._earlier |= dict.fromkeys(started.items, link)
                    continue
            self._uncertain = self._spec.reached or 0
