"""API keys. Each opens one namespace, and only its hash is stored."""

import asyncio
import hashlib
import logging
import math
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from pydantic import Field

from sandlot.errors import ConflictError, GatewayError, InvalidRequestError, NotFoundError, SandlotError
from sandlot.models.fields import Model
from sandlot_core import audit
from sandlot_core.resources.objects import Object, timestamp
from sandlot_core.store.base import Store
from sandlot_core.store.secret_documents import SecretDocument

FORMAT_VERSION = 1
LOCAL_KEY_ID = "local"
_REFRESH_SECONDS = 2.0
# A key that is not known may be newer than our copy. Strangers can cause no more reads than this allows.
_MISS_SECONDS = 0.2
_STORED_KEY = re.compile(r"sandlot_[0-9a-f]{48}")
_log = logging.getLogger(__name__)


class ApiKey(Model):
    name: str
    namespace: str
    created_at: str = ""
    expires_at: str | None = None
    id: str = Field(default=LOCAL_KEY_ID, exclude=True)

    def has_expired(self) -> bool:
        return self.expires_at is not None and datetime.fromisoformat(self.expires_at).timestamp() <= time.time()


def _hash(key: str) -> str:
    # Keys are long and random, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


class ApiKeys:
    def __init__(self, store: Store, namespace: str) -> None:
        self._document = SecretDocument(store, namespace, "sandlot-api-keys", "keys.json", FORMAT_VERSION)
        self._given: dict[str, ApiKey] = {}
        self._given_texts: list[str] = []
        self._stored: dict[str, ApiKey] = {}
        self._read_at = 0.0
        self._reading = asyncio.Lock()
        self._was_read = False
        self._watchers: dict[Callable[[], object], ApiKey] = {}

    def accept(self, key: str, namespace: str, key_id: str = LOCAL_KEY_ID) -> None:
        """Take a key that is not stored, for as long as this process lives. Its tickets name it by `key_id`."""
        self._given[_hash(key)] = ApiKey(name="local", namespace=namespace, id=key_id)
        # For the tickets of a gateway that takes no key, and those of the first release.
        self._given[LOCAL_KEY_ID] = ApiKey(name="local", namespace=namespace)
        self._given_texts.append(key)

    def found_in(self, text: str) -> list[str]:
        """The keys that it holds. Stored ones go by their form, since one may be newer than our copy."""
        return [*_STORED_KEY.findall(text), *(key for key in self._given_texts if key in text)]

    async def check(self, key: str) -> ApiKey | None:
        hashed = _hash(key)
        return await self._find(lambda: self._given.get(hashed) or self._stored.get(hashed))

    async def with_id(self, key_id: str) -> ApiKey | None:
        return await self._find(
            lambda: next((key for key in (*self._given.values(), *self._stored.values()) if key.id == key_id), None)
        )

    async def _find(self, look: Callable[[], ApiKey | None]) -> ApiKey | None:
        asked_at = time.monotonic()
        if not look():
            async with self._reading:
                if self._read_at < asked_at:
                    await asyncio.sleep(self._read_at + _MISS_SECONDS - time.monotonic())
                    await self._refresh()
        if not (found := look()) and not self._was_read:
            raise GatewayError("The gateway has not been able to read its API keys yet.")
        return None if found and found.has_expired() else found

    @contextmanager
    def watching(self, key: ApiKey, on_end: Callable[[], object]) -> Iterator[None]:
        """Call `on_end` if the key expires or is revoked within the block."""
        self._watchers[on_end] = key
        try:
            yield
        finally:
            del self._watchers[on_end]

    async def follow(self) -> None:
        """Notice revoked keys. While the Store is unreachable, the last known keys stay valid."""
        while True:
            async with self._reading:
                await self._refresh()
            good = {key.id for key in (*self._given.values(), *self._stored.values()) if not key.has_expired()}
            for on_end in [on_end for on_end, key in self._watchers.items() if key.id not in good]:
                on_end()
            await asyncio.sleep(_REFRESH_SECONDS)

    async def list(self) -> list[ApiKey]:
        return sorted(_parse(await self._document.read()).values(), key=lambda key: key.name)

    async def create(self, namespace: str, name: str | None = None, expires: float | None = None) -> str:
        key = f"sandlot_{secrets.token_hex(24)}"
        entry = ApiKey(name=name or f"key-{_hash(key)[:8]}", namespace=namespace, created_at=timestamp())
        entry.expires_at = timestamp(math.ceil(expires)) if expires else None
        if not re.fullmatch(r"[A-Za-z0-9][\w.@-]{0,62}", entry.name, re.ASCII):
            raise InvalidRequestError("A key's name is 1 to 63 letters, digits and any of . _ @ -")

        def add(content: Object) -> None:
            if any(other.name == entry.name for other in _parse(content).values()):
                raise ConflictError(f'There is a key named "{entry.name}" already.')
            content.setdefault("keys", {})[_hash(key)] = entry.to_json()

        await self._document.change(add)
        return key

    async def revoke(self, name: str) -> None:
        def remove(content: Object) -> None:
            if not (hashed := next((hashed for hashed, key in _parse(content).items() if key.name == name), None)):
                raise NotFoundError(f'There is no key named "{name}".')
            del content["keys"][hashed]

        await self._document.change(remove)

    async def _refresh(self) -> None:
        self._read_at = time.monotonic()
        try:
            before, self._stored = self._stored, _parse(await self._document.read())
        except (SandlotError, ValueError) as error:
            _log.warning("Cannot read the API keys: %s", error)
            return
        for hashed in (before.keys() ^ self._stored.keys()) if self._was_read else ():
            key, action = (before[hashed], "revoke_key") if hashed in before else (self._stored[hashed], "create_key")
            audit.record("key", action=action, tenant=key.namespace, key=key.name, keyId=key.id)
        self._was_read = True


def _parse(content: Object) -> dict[str, ApiKey]:
    entries = content.get("keys", {}).items()
    return {hashed: ApiKey.model_validate({**entry, "id": hashed[:12]}) for hashed, entry in entries}
