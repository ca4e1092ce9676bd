"""Find the token behind a signed URL, by trying the tokens that have been issued.

Anyone can ask for that. So a try is one hash, searches take turns and a bounded share of the gateway's time, and
tokens that were issued or found lately need no search.
"""

import asyncio
import base64
import hashlib
import hmac
import re
import time
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Self

from starlette.datastructures import QueryParams

from sandlot.errors import AuthenticationError, RateLimitError
from sandlot_core.resources.objects import SANDBOX, Kind, Object, annotations_of, uid_of
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.auth.ticket_gate import CACHE_LAG_SECONDS
from sandlot_gateway.compat.e2b import tokens

_OPERATIONS = {"GET": "read", "POST": "write"}
_RECENT = 128
_TRIES_PER_TURN = 1000
# For each unit of time that it works, a search rests for this many.
_REST = 4
_MAX_SEARCHES = 32
_MAX_PATH = 4096


def _invalid() -> AuthenticationError:
    return AuthenticationError("This URL's signature is not valid for this request, or its sandbox is gone.")


@dataclass(frozen=True)
class Signed:
    """What a URL claims: `digest` is the SHA-256 of PATH:OPERATION:USER:TOKEN[:EXPIRY]."""

    path: str
    operation: str
    user: str
    expiry: str
    digest: bytes

    @classmethod
    def read(cls, method: str, query: QueryParams) -> Self:
        path, user, expiry = (query.get(name, "") for name in ("path", "username", "signature_expiration"))
        # A + that was not escaped arrives as a space.
        signature = re.fullmatch(r"v1_([A-Za-z0-9+/]{43})=?", query["signature"].replace(" ", "+"))
        # With a colon in the user or the expiry, one signed text could be read as two requests.
        is_sound = re.fullmatch(r"[^:]{0,256}", user) and re.fullmatch(r"[0-9]{0,12}", expiry)
        if not (signature and is_sound and method in _OPERATIONS):
            raise _invalid()
        if not 0 < len(path) <= _MAX_PATH:
            raise AuthenticationError(f"A signed URL opens one file, so it needs a `path` of 1 to {_MAX_PATH:,} bytes.")
        if expiry and int(expiry) <= time.time():
            raise AuthenticationError("This URL's signature has expired. Ask for a new URL.")
        return cls(path, _OPERATIONS[method], user, expiry, base64.b64decode(f"{signature[1]}="))

    def token_among(self, candidates: Iterable[bytes]) -> bytes | None:
        start = hashlib.sha256(f"{self.path}:{self.operation}:{self.user}:".encode())
        end = f":{self.expiry}".encode() if self.expiry else b""
        for token in candidates:
            whole = start.copy()
            whole.update(token + end)
            if hmac.compare_digest(whole.digest(), self.digest):
                return token
        return None


class Signers:
    """The issued tokens of every sandbox."""

    def __init__(self, fleet: Fleet) -> None:
        self._ring = fleet.ring
        self._by_uid: dict[str, list[bytes]] = {}
        self._recent: OrderedDict[bytes, None] = OrderedDict()
        self._turn = asyncio.Lock()
        self._searches = 0
        for namespace in fleet.config.namespaces:
            for sandbox in fleet.store.cache.all(SANDBOX, namespace):
                self._changed(SANDBOX, None, sandbox)
        fleet.store.cache.listen(self._changed)

    async def token_of(self, signed: Signed) -> str:
        if not (token := signed.token_among(reversed(self._recent)) or await self._search(signed)):
            await asyncio.sleep(CACHE_LAG_SECONDS)
            if not (token := signed.token_among(reversed(self._recent))):
                raise _invalid()
        self._remember(token)
        return token.decode()

    async def _search(self, signed: Signed) -> bytes | None:
        if self._searches >= _MAX_SEARCHES:
            raise RateLimitError("The gateway is checking too many signed URLs. Try again.")
        self._searches += 1
        try:
            async with self._turn:
                candidates = chain.from_iterable(reversed(list(self._by_uid.values())))
                while some := list(islice(candidates, _TRIES_PER_TURN)):
                    began = time.thread_time()
                    if token := signed.token_among(some):
                        return token
                    await asyncio.sleep(_REST * (time.thread_time() - began))
                return None
        finally:
            self._searches -= 1

    def _changed(self, kind: Kind, old: Object | None, new: Object | None) -> None:
        if kind is not SANDBOX or (
            old and new and (uid_of(old), annotations_of(old)) == (uid_of(new), annotations_of(new))
        ):
            return
        before = self._by_uid.pop(uid_of(old), []) if old else []
        now = [token.encode() for token in tokens.issued(new, self._ring)] if new else []
        if new and now:
            self._by_uid[uid_of(new)] = now
        for token in set(before) - set(now):
            self._recent.pop(token, None)
        for token in set(now) - set(before):
            self._remember(token)

    def _remember(self, token: bytes) -> None:
        self._recent[token] = None
        self._recent.move_to_end(token)
        if len(self._recent) > _RECENT:
            self._recent.popitem(last=False)
