"""The secrets from which guests' keys, tickets, egress credentials and the keys of snapshots are derived.

New things are made with the current key. What an older key made works for as long as that key is in the ring.

Each key's snapshot key is stored beside it, and stays when the key is retired. So no retirement can lose a snapshot,
not even one that is still being saved. Nothing else can be derived from a snapshot key.
"""

import asyncio
import hmac
import json
import logging
import re
import secrets
from collections.abc import Callable
from typing import NamedTuple

from sandlot.errors import ConflictError, NotFoundError, SandlotError, SetupError
from sandlot_core.resources.objects import Object
from sandlot_core.store.base import Store
from sandlot_core.store.secret_documents import SecretDocument

FORMAT_VERSION = 1
FIRST_KEY = "1"
"""The key of whatever does not name its own."""
_REFRESH_SECONDS = 3.0
_log = logging.getLogger(__name__)


class SnapshotKey(NamedTuple):
    secret: bytes

    @property
    def fingerprint(self) -> str:
        """Unlike a key's id, it differs in a ring that was lost and made anew."""
        return hmac.new(self.secret, b"fingerprint", "sha256").hexdigest()[:16]


class KeyRing:
    def __init__(
        self, keys: dict[str, str], current: str = FIRST_KEY, snapshot_keys: dict[str, str] | None = None
    ) -> None:
        self._keys = keys
        self.current = current
        derived = {key_id: self.derive(key_id, "snapshots") for key_id in keys}
        self.snapshot_keys = {
            key_id: SnapshotKey(bytes.fromhex(text)) for key_id, text in ((snapshot_keys or {}) | derived).items()
        }

    @classmethod
    async def load(cls, store: Store, namespace: str) -> "KeyRing":
        """The first program to find it empty fills it."""
        document = _document(store, namespace)
        ring = await document.read()
        if not ring or ring["keys"].keys() - ring.get("snapshotKeys", {}).keys():
            ring = await document.change(_fill)
        return cls._of(ring)

    @classmethod
    async def read(cls, store: Store, namespace: str) -> "KeyRing | None":
        """For a program that may not fill it."""
        ring = await _document(store, namespace).read()
        return cls._of(ring) if ring else None

    @classmethod
    def _of(cls, ring: Object) -> "KeyRing":
        # An admin edits these to put back the keys of a lost ring.
        kept = ring.get("snapshotKeys", {})
        if not all(re.fullmatch("[0-9]+ [0-9a-fA-F]{64}", f"{key_id} {text}") for key_id, text in kept.items()):
            raise SetupError("Each of the snapshotKeys in the key ring must be a number, with 64 hexadecimal digits.")
        return cls(ring["keys"], ring["current"], kept)

    async def follow(self, store: Store, namespace: str, on_rotation: Callable[[], object] = lambda: None) -> None:
        """While the Store is unreachable, the last known ring is used."""
        while True:
            await asyncio.sleep(_REFRESH_SECONDS)
            try:
                latest = await self.read(store, namespace) or self
            except SandlotError as error:
                _log.warning("Cannot read the key ring: %s", error)
                continue
            before, self._keys, self.current = self.current, latest._keys, latest.current
            self.snapshot_keys = latest.snapshot_keys
            if self.current != before:
                on_rotation()

    @property
    def ids(self) -> list[str]:
        return list(self._keys)

    def derive(self, key_id: str, purpose: str, *subject: object) -> str:
        """A key that has left the ring gives a value that matches nothing."""
        secret = self._keys.get(key_id) or secrets.token_hex(32)
        return hmac.new(secret.encode(), json.dumps([purpose, *subject]).encode(), "sha256").hexdigest()

    def guest_key(self, namespace: str, pod: str, key_id: str = FIRST_KEY) -> str:
        return self.derive(key_id, "guest", namespace, pod)

    def egress_credential(self, namespace: str, sandbox: str, uid: str, key_id: str = FIRST_KEY) -> str:
        """The line with which a sandbox opens each connection to the egress proxy."""
        return f"{namespace} {sandbox} {uid} {self.derive(key_id, 'egress', namespace, sandbox, uid)}"

    def authority_seed(self, namespace: str, uid: str, key_id: str) -> str:
        """What the key of a sandbox's certificate authority is made from."""
        return self.derive(key_id, "authority", namespace, uid)


async def rotate(store: Store, namespace: str) -> str:
    """Add a key and, once every replica has read it, make it the current one. It is safe to interrupt."""

    def add(ring: Object) -> None:
        _fill(ring)
        ring["keys"][str(_newest(ring) + 1)] = secrets.token_hex(32)
        _fill(ring)

    document = _document(store, namespace)
    added = str(_newest(await document.change(add)))
    await asyncio.sleep(2 * _REFRESH_SECONDS + 1)

    def promote(ring: Object) -> None:
        if added not in ring["keys"]:
            raise ConflictError(f"Key {added} was retired before it came into use. Rotate again.")
        ring["current"] = added

    await document.change(promote)
    await asyncio.sleep(_REFRESH_SECONDS + 1)
    return added


async def retire(store: Store, namespace: str, key_id: str) -> None:
    def remove(ring: Object) -> None:
        if key_id not in ring.get("keys", ()):
            raise NotFoundError(f'The ring has no key "{key_id}".')
        if key_id == ring["current"]:
            raise ConflictError(f"Key {key_id} is the current one. Rotate first.")
        _fill(ring)
        del ring["keys"][key_id]

    await _document(store, namespace).change(remove)


def _document(store: Store, namespace: str) -> SecretDocument:
    return SecretDocument(store, namespace, "sandlot-key-ring", "ring.json", FORMAT_VERSION)


def _newest(ring: Object) -> int:
    return max(map(int, ring["snapshotKeys"]))


def _fill(ring: Object) -> None:
    if not ring:
        ring.update(current=FIRST_KEY, keys={FIRST_KEY: secrets.token_hex(32)})
    ring["snapshotKeys"] = {key_id: key.secret.hex() for key_id, key in KeyRing._of(ring).snapshot_keys.items()}
