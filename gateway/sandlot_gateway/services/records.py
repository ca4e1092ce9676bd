"""One kind of resource in one tenant's namespace: find it, page through it, and create it exactly once."""

import asyncio
import re
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import ClassVar

from sandlot.errors import CapacityError, ConflictError, NotFoundError, SandlotError
from sandlot.models.fields import MAX_NAME_LENGTH, NAME_PATTERN
from sandlot_core import audit
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.objects import Key, Kind, Object, annotations_of, digest, labels_of, uid_of
from sandlot_core.store.base import Conflict, Rejected, Store
from sandlot_gateway.services import paging

NAME_TAKEN = "name_taken"
_KEY_LABEL = "sandlot.dev/idempotency-key"
_REQUEST_ANNOTATION = "sandlot.dev/request"


def key_reused() -> ConflictError:
    return ConflictError("This Idempotency-Key was used with a different request.", code="idempotency_conflict")


@dataclass(frozen=True)
class Records:
    kind: ClassVar[Kind]
    missing: ClassVar[type[SandlotError]] = NotFoundError

    store: Store
    ring: KeyRing
    namespace: str
    creating: Callable[[Kind], AbstractContextManager[object]] = nullcontext
    """Refuses one more than the tenant may have."""

    def key(self, name: str) -> Key:
        return Key(self.kind, self.namespace, name)

    def not_found(self, name: str) -> SandlotError:
        return self.missing(f'There is no {self.kind.name} "{name[:80]}".')

    async def get(self, name: str) -> Object:
        is_name = len(name) <= MAX_NAME_LENGTH and re.fullmatch(NAME_PATTERN, name)
        if is_name:
            self._note(name)
        if not is_name or not (resource := await self.store.find(self.key(name))):
            raise self.not_found(name)
        return resource

    def page(
        self, after: str, limit: int, search: str = "", sort: str = "name", where: Callable[[Object], bool] = bool
    ) -> tuple[list[Object], str | None]:
        """Some resources, and where the next page starts."""
        return paging.page(filter(where, self.store.cache.all(self.kind, self.namespace)), after, limit, search, sort)

    async def delete(self, name: str) -> None:
        await self.store.delete(self.kind, await self.get(name))

    async def _when(self, resource: Object, wanted: Callable[[Object], bool], seconds: float) -> Object:
        """As it is once that holds, or when the time is up."""
        key = self.kind.key(resource)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.store.cache.wait_for(key, lambda now: not now or wanted(now))
        if not (now := self.store.cache.get(key)) or uid_of(now) != uid_of(resource):
            raise self.missing(f'{key.kind.name} "{key.name}" was deleted, or expired, while it was being waited for.')
        return now

    def _note(self, name: str) -> None:
        audit.note(**{self.kind.noun: name})

    async def _create(
        self,
        name: str | None,
        spec: Object,
        idempotency_key: str | None,
        annotations: dict[str, str] | None = None,
        labels: dict[str, str] | None = None,
    ) -> Object:
        # A name that comes from the key lets the Store settle a race between two replicas.
        mark = digest(idempotency_key) if idempotency_key else None
        request = digest([name, spec, labels] if labels else [name, spec])
        name = name or f"{self.kind.name.lower()}-{(mark or secrets.token_hex(6))[:12]}"
        self._note(name)
        metadata: Object = {"annotations": annotations or {}, "labels": dict(labels or {})}
        earlier = []
        if mark:
            metadata["labels"][_KEY_LABEL] = mark
            metadata["annotations"][_REQUEST_ANNOTATION] = request
            earlier = self.store.cache.labelled(self.kind, self.namespace, _KEY_LABEL, mark)
        if not earlier:
            try:
                with self.creating(self.kind):
                    return await self.store.create(self.kind, self.kind.new(self.namespace, name, metadata, spec=spec))
            except Rejected as refusal:
                raise (CapacityError(str(refusal)) if "exceeded quota" in str(refusal) else refusal) from None
            except Conflict:
                taken = await self.store.fetch(self.key(name))
                if not (mark and taken and labels_of(taken).get(_KEY_LABEL) == mark):
                    raise ConflictError(f'There is a {self.kind.name} "{name}" already.', code=NAME_TAKEN) from None
                earlier = [taken]
        if annotations_of(earlier[0]).get(_REQUEST_ANNOTATION) != request:
            raise key_reused()
        return earlier[0]
