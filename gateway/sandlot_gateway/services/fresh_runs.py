"""Run something in a sandbox of its own, which is destroyed afterwards.

The guest that remembers the run goes with that sandbox. So for an Idempotency-Key, a RunReceipt keeps first
the sandbox's name and then the answer, where every replica can find them.
"""

import asyncio
import base64
import logging
import math
import time
import uuid
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandlot.errors import RateLimitError, SandboxGoneError, SandboxNotFoundError, SandlotError, from_code
from sandlot.models.results import Result
from sandlot.models.sandboxes import CreateSandbox, default_wait
from sandlot.models.work import RunRequest, Work
from sandlot_core.guests import outcomes
from sandlot_core.guests.remote_run import RemoteRun
from sandlot_core.large_json import off_loop
from sandlot_core.resources.objects import EXPIRES_LABEL, RECEIPT, Key, Object, digest, name_of
from sandlot_core.resources.receipts import ReceiptSpec, StoredRefusal
from sandlot_core.resources.stored_results import dump, encoded_off_loop, fitted, load
from sandlot_core.store.base import Conflict, Rejected, Store
from sandlot_gateway.services.records import key_reused
from sandlot_gateway.services.sandboxes import Sandboxes

RECEIPT_SECONDS = 3600
_MAX_RECEIPT_BYTES = 700 * 1024
# If the gateway dies, the sandbox outlives its run by this much.
_SPARE_SECONDS = 300
_SWEEP_SECONDS = 600
_log = logging.getLogger(__name__)


@dataclass
class FreshRun:
    sandboxes: Sandboxes
    request: RunRequest
    wait: float | None = None
    started: asyncio.Event = field(default_factory=asyncio.Event)

    async def result(self, idempotency_key: str | None = None) -> Result:
        """Its streams are in the request's encoding."""
        if idempotency_key:
            # If the caller goes away this goes on, so that its retry finds the answer.
            return await asyncio.shield(self._once(idempotency_key))
        sandbox = await self._create()
        try:
            return await encoded_off_loop(await self._run(name_of(sandbox), uuid.uuid4().hex), self.request.encoding)
        finally:
            await asyncio.shield(self.sandboxes.discard(sandbox))

    async def _create(self) -> Object:
        request = self.request
        wait = self.wait or default_wait(request.image, request.snapshot)
        # It counts from the sandbox's creation, and so includes the time spent Pending.
        ttl = math.ceil(wait + request.timeout_seconds) + _SPARE_SECONDS
        spec = CreateSandbox(**request.sandbox_spec(), resources=request.resources, ttl_seconds=ttl)
        return await self.sandboxes.create(spec, wait=wait, for_one_run=True)

    async def _run(self, sandbox: str, run_id: str) -> Result:
        try:
            run = RemoteRun(await self.sandboxes.link(sandbox), run_id, Work.of(self.request))
            run.started = self.started
            return await run.result()
        except (SandboxNotFoundError, SandboxGoneError) as error:
            return outcomes.lost(run_id, error)

    async def _once(self, idempotency_key: str) -> Result:
        store = self.sandboxes.store
        key = Key(RECEIPT, self.sandboxes.namespace, digest(idempotency_key))
        fingerprint = fingerprint_of(self.request)
        receipt = await store.fetch(key) or await self._open_receipt(key, fingerprint)
        spec = ReceiptSpec.model_validate(receipt["spec"])
        if spec.fingerprint != fingerprint:
            raise key_reused()
        if spec.result or spec.refusal:
            return await _stored_answer(spec)
        try:
            result = await self._run(spec.sandbox, idempotency_key)
        except SandlotError as error:
            if error.status >= 500 or isinstance(error, RateLimitError):
                raise  # A retry may get further, in the same sandbox.
            spec.refusal = StoredRefusal(status=error.status, code=error.code, detail=str(error))
            return await _stored_answer(await self._close_receipt(receipt, spec) or spec)
        spec.result = await self._pack(result)
        first = await self._close_receipt(receipt, spec)
        return await (_stored_answer(first) if first else encoded_off_loop(result, self.request.encoding))

    async def _close_receipt(self, receipt: Object, answered: ReceiptSpec) -> ReceiptSpec | None:
        """Store the answer and destroy the sandbox. If another request has answered first, give its answer."""
        store = self.sandboxes.store
        try:
            await store.update(RECEIPT, {**receipt, "spec": answered.to_json()})
        except Conflict:
            if first := await store.fetch(RECEIPT.key(receipt)):
                return ReceiptSpec.model_validate(first["spec"])
        except SandlotError as error:
            # The sandbox stays until it expires, so a retry can still get the answer from its guest.
            _log.warning("Cannot store a run's answer: %s", error)
            return None
        if sandbox := store.cache.get(self.sandboxes.key(answered.sandbox)):
            await self.sandboxes.discard(sandbox)
        return None

    async def _open_receipt(self, key: Key, fingerprint: str) -> Object:
        store, sandbox = self.sandboxes.store, await self._create()
        labels = {EXPIRES_LABEL: str(int(time.time() + self.request.timeout_seconds + RECEIPT_SECONDS))}
        spec = ReceiptSpec(fingerprint=fingerprint, sandbox=name_of(sandbox)).to_json()
        try:
            return await store.create(RECEIPT, RECEIPT.new(key.namespace, key.name, {"labels": labels}, spec=spec))
        except Conflict:
            await self.sandboxes.discard(sandbox)
            if not (first := await store.fetch(key)):
                raise
            return first
        except Rejected:
            await self.sandboxes.discard(sandbox)
            raise

    async def _pack(self, result: Result) -> str:
        def pack() -> bytes:
            if len(packed := zlib.compress(whole, 1)) <= _MAX_RECEIPT_BYTES:
                return packed
            return zlib.compress(fitted(result, self.request.encoding, _MAX_RECEIPT_BYTES).model_dump_json().encode())

        whole = await dump(result, self.request.encoding)
        return base64.b64encode(await off_loop(len(whole), pack)).decode()


def fingerprint_of(request: RunRequest) -> str:
    given = {} if request.input is None else {"input": request.input}
    return digest(request.model_copy(update={"input": None}).to_json() | given)


async def _stored_answer(spec: ReceiptSpec) -> Result:
    if refusal := spec.refusal:
        error = from_code(refusal.code, refusal.detail, refusal.status)
        error.status = refusal.status
        raise error
    return await asyncio.to_thread(lambda: load(zlib.decompress(base64.b64decode(spec.result or ""))))


async def sweep_receipts(store: Store, namespaces: Sequence[str]) -> None:
    while True:
        for namespace in namespaces:
            try:
                await store.delete_expired(RECEIPT, namespace, time.time())
            except SandlotError as error:
                _log.warning("Cannot delete old run receipts: %s", error)
        await asyncio.sleep(_SWEEP_SECONDS)
