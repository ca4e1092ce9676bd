"""The way to a running sandbox's guest, and what to say when it is cut."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from sandlot import errors
from sandlot.models.sandboxes import SandboxStatus
from sandlot_core import buffers, large_json
from sandlot_core.key_ring import FIRST_KEY, KeyRing
from sandlot_core.resources.causes import Cause, cause_of
from sandlot_core.resources.lifecycle import state_of
from sandlot_core.resources.objects import SANDBOX, Key, Object, name_of, namespace_of, uid_of
from sandlot_core.store.cache import Cache
from sandlot_protocol.client import Guest
from sandlot_protocol.decoding import MAX_DOCUMENT_BYTES, parse_document
from sandlot_protocol.errors import Malformed, Refusal, RefusalCode
from sandlot_protocol.messages.base import Query, R, Request

# A dying sandbox drops its connections a moment before the operator has written down why.
_STATUS_WAIT_SECONDS = 10
_DOCUMENT_SECONDS = 90
_REFUSALS: dict[RefusalCode, int] = {
    "file_not_found": 404,
    "file_not_permitted": 403,
    "wrong_file_kind": 409,
    "disk_full": 507,
    "invalid_request": 422,
    "unsupported": 422,
    "run_not_found": 404,
    "venv_not_found": 404,
    "session_not_found": 404,
    "too_many_sessions": 409,
    "too_many_watches": 409,
    "watch_not_found": 404,
    "watch_overflow": 409,
    "idempotency_conflict": 409,
    "stdin_closed": 409,
    "text_not_found": 409,
    "text_not_unique": 409,
    "too_large": 413,
    "cannot_start_process": 409,
    "port_closed": 502,
    "no_browser": 409,
    "no_python": 409,
    "browser_unavailable": 502,
    "mcp_server_failed": 502,
    "run_forgotten": 409,
    "sandbox_pausing": 503,
    "superseded": 409,
}


class Gone(errors.SandboxGoneError):
    def __init__(self, name: str, cause: Cause, why: str) -> None:
        super().__init__(f'Sandbox "{name}" is gone: {why}')
        self.cause = cause

    @classmethod
    def of(cls, sandbox: Object) -> "Gone":
        """For one whose status says why it is not running."""
        return cls(name_of(sandbox), cause_of(sandbox), status_of(sandbox).message)


class NoTurn(errors.SandboxUnavailableError):
    """A shared sandbox did not start the run, or will start no more."""


class UpstreamError(errors.SandlotError):
    """A server inside the sandbox failed, or broke its protocol."""

    code, status = "bad_upstream", 502


def status_of(sandbox: Object) -> SandboxStatus:
    return SandboxStatus.model_validate(sandbox.get("status") or {})


@dataclass(frozen=True)
class Link:
    cache: Cache
    key: Key
    uid: str
    guest: Guest
    limits: dict[str, str]

    @classmethod
    def to(cls, sandbox: Object, cache: Cache, ring: KeyRing) -> "Link":
        if not state_of(sandbox).is_up or not (pod := sandbox["status"].get("pod")):
            raise Gone.of(sandbox)
        guest = Guest(pod["address"], ring.guest_key(namespace_of(sandbox), pod["name"], pod.get("ringKey", FIRST_KEY)))
        return cls(cache, SANDBOX.key(sandbox), uid_of(sandbox), guest, sandbox["status"].get("resources") or {})

    async def ask(self, request: Request[R], *, is_slow: bool = False) -> R:
        async with self.guard():
            return await self.guest.ask(request, is_slow=is_slow)

    async def fetch(self, request: Query[R], *, is_slow: bool = False) -> R:
        async with self.guard():
            async with self.guest.download(request, is_slow=is_slow) as chunks, asyncio.timeout(_DOCUMENT_SECONDS):
                data, has_more = await buffers.read_up_to(chunks, MAX_DOCUMENT_BYTES)
            if has_more:
                raise Malformed("it is too long")
            document: R = await large_json.off_loop(len(data), lambda: parse_document(request.document_type, data))
            return document

    def malformed(self) -> errors.SandlotError:
        return errors.SandboxUnavailableError(f'Sandbox "{self.key.name}" gave a malformed reply.')

    async def tunnel(self, port: int) -> socket.socket:
        """A connection to a port inside. Use it within `guard`, which ends it with the sandbox."""
        return await self.guest.tunnel(port)

    @asynccontextmanager
    async def guard(self) -> AsyncIterator[None]:
        """Cut the block short if the sandbox ends, and turn the guest's failures into SandlotErrors."""
        try:
            async with asyncio.timeout(None) as cut:

                def check() -> None:
                    if self._gone() and not cut.expired():
                        cut.reschedule(0)

                with self.cache.watching(self.key, check):
                    check()
                    yield
        except Refusal as refusal:
            if refusal.code in ("retired", "no_turn"):
                raise NoTurn(f'Sandbox "{self.key.name}" did not start the run. {refusal}') from None
            code = refusal.code if refusal.code in _REFUSALS else "invalid_request"
            refused = errors.from_code(code, str(refusal), _REFUSALS[code])
            refused.status = _REFUSALS[code]
            raise refused from None
        except errors.SandlotError:
            raise
        except Malformed:
            raise self.malformed() from None
        except OSError as error:
            raise await self._explain(error) from None

    def _gone(self) -> Gone | None:
        sandbox = self.cache.get(self.key)
        if not sandbox or uid_of(sandbox) != self.uid:
            return Gone(self.key.name, Cause.DELETED, "it was deleted, or it expired.")
        return None if state_of(sandbox).is_up else Gone.of(sandbox)

    async def _explain(self, error: OSError) -> errors.SandlotError:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.cache.wait_for(self.key, lambda _: bool(self._gone())), _STATUS_WAIT_SECONDS)
        why = str(error) or "it is silent"
        return self._gone() or errors.SandboxUnavailableError(f'Sandbox "{self.key.name}" does not answer: {why}.')
