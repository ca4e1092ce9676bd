"""Encrypt a guest's archive on its way to the store, and decrypt and check it on its way back.

The object's name, which a status holds, says whether and how it is encrypted. The store has no say in that.
"""

import hashlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag

from sandlot.models.sandboxes import Snapshot
from sandlot_core.key_ring import KeyRing, SnapshotKey
from sandlot_core.resources.causes import Cause
from sandlot_core.snapshots.object_names import fingerprint_in, is_known_format
from sandlot_core.snapshots.stores.base import NotStored, SnapshotStore


class Unreadable(Exception):
    """Trying again does not help, until an admin has done what the message says."""

    def __init__(self, cause: Cause, snapshot: Snapshot, why: str) -> None:
        super().__init__(f'its snapshot "{snapshot.name}" {why}')
        self.cause = cause


async def encrypted(key: SnapshotKey, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    encryptor = Cobblestone256Encryptor(key.secret, _context(namespace, name))
    async for chunk in chunks:
        yield encryptor.update(chunk)
    yield encryptor.finalize()


async def read_archive(
    store: SnapshotStore, ring: KeyRing, namespace: str, snapshot: Snapshot
) -> AsyncGenerator[bytes, None]:
    """Its last chunk comes only once the whole has been checked. Raises `Unreadable` or `StoreFailed`."""
    key = _key_of(snapshot, ring)
    checksum, size, held = hashlib.sha256(), 0, b""
    try:
        async with aclosing(store.get(namespace, snapshot.name)) as stored:
            async for chunk in _decrypted(key, namespace, snapshot.name, stored) if key else stored:
                checksum.update(chunk)
                if (size := size + len(chunk)) > snapshot.size:
                    break
                if chunk:
                    if held:
                        yield held
                    held = chunk
    except NotStored:
        raise _damaged(snapshot, "is missing from the store") from None
    except InvalidTag:
        raise _damaged(snapshot, "has been changed, cut short or replaced in the store") from None
    if (size, checksum.hexdigest()) != (snapshot.size, snapshot.sha256):
        raise _damaged(snapshot, "does not match its checksum")
    if held:
        yield held


async def _decrypted(key: SnapshotKey, namespace: str, name: str, chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    decryptor = Cobblestone256Decryptor(key.secret, _context(namespace, name))
    async for chunk in chunks:
        yield decryptor.update(chunk)
    yield decryptor.finalize()


def _context(namespace: str, name: str) -> bytes:
    """So an object opens only under the tenant and the name that it was written for."""
    return f"{namespace}/{name}".encode()


def _key_of(snapshot: Snapshot, ring: KeyRing) -> SnapshotKey | None:
    if not is_known_format(snapshot.name):
        raise Unreadable(Cause.RESTORE_FAILED, snapshot, "was written by a newer Sandlot. Upgrade, and try again.")
    if not (fingerprint := fingerprint_in(snapshot.name)):
        return None
    for key in ring.snapshot_keys.values():
        if key.fingerprint == fingerprint:
            return key
    raise Unreadable(
        Cause.SNAPSHOT_KEY_MISSING,
        snapshot,
        "is encrypted with a key that the key ring does not have. The snapshot is kept. "
        "An admin must put the key ring back from a backup.",
    )


def _damaged(snapshot: Snapshot, how: str) -> Unreadable:
    return Unreadable(Cause.SNAPSHOT_DAMAGED, snapshot, f"{how}. Put it back from a backup, and try again.")
