"""What is in the store, and what comes back when someone has changed it or the ring."""

import base64
import hashlib
import json
import random
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest

from sandlot.errors import SetupError
from sandlot.models.sandboxes import Snapshot
from sandlot_core import key_ring
from sandlot_core.key_ring import KeyRing
from sandlot_core.resources.causes import Cause
from sandlot_core.resources.objects import SECRET, Key
from sandlot_core.snapshots.archives import Unreadable, encrypted, read_archive
from sandlot_core.snapshots.object_names import new_name
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_core.store.sqlite import SqliteStore
from support.paths import ROOT

pytestmark = pytest.mark.anyio
RING = KeyRing({"1": "first"})
DATA = random.Random(0).randbytes(3_000_000)
# Cobblestone's header, and one of its chunks.
HEAD, CHUNK = 56, 16 * 1024 + 16


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Place:
    def __init__(self, folder):
        self.folder, self.store, self.received = folder, FolderStore(folder), bytearray()

    async def write(self, *pieces, namespace="red", name=None, ring=RING):
        async def chunks():
            for piece in pieces:
                checksum.update(piece)
                yield piece

        key, checksum = ring.snapshot_keys[ring.current], hashlib.sha256()
        name = name or new_name(1, key.fingerprint)
        await self.store.put(namespace, name, encrypted(key, namespace, name, chunks()))
        return Snapshot(name=name, version=1, size=sum(map(len, pieces)), sha256=checksum.hexdigest())

    def put(self, name, stored, content):
        (self.folder / "red").mkdir(exist_ok=True)
        (self.folder / "red" / name).write_bytes(stored)
        return Snapshot(name=name, version=1, size=len(content), sha256=hashlib.sha256(content).hexdigest())

    def stored(self, snapshot, namespace="red"):
        return (self.folder / namespace / snapshot.name).read_bytes()

    async def read(self, snapshot, ring=RING):
        self.received.clear()
        async for chunk in read_archive(self.store, ring, "red", snapshot):
            self.received += chunk
        return self.received

    async def refusal(self, snapshot, ring=RING):
        with pytest.raises(Unreadable) as raised:
            await self.read(snapshot, ring)
        assert len(self.received) < snapshot.size
        return raised.value.cause


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


@pytest.mark.parametrize("size", [0, 1, 16 * 1024, len(DATA)])
async def test_it_comes_back_as_it_went(place, size):
    assert await place.read(await place.write(DATA[:size])) == DATA[:size]


async def test_the_store_sees_no_content_and_not_that_two_are_alike(place):
    first, second = [place.stored(await place.write(b"a secret" * 1000)) for _ in range(2)]
    assert b"a secret" not in first
    assert first[HEAD : HEAD + 16] not in second


async def test_the_first_format_stays_readable(place):
    stored = base64.b64decode(
        "KFovy60nXSj1b0zR1Hl8SCAsUfBrmD9O2Z+AgK9aloGwzXuwwWFRIgQe71582CG8S4d8gr16lDxmGGLe56KuAuPZUuK7V+EfFJpbdcw="
    )
    assert await place.read(place.put("0a.v1.tar.gz.aceb3d398566f584.enc1", stored, b"files")) == b"files"


CHANGES = {
    "a flipped bit": lambda whole: whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:],
    "cut between chunks": lambda whole: whole[: HEAD + 100 * CHUNK],
    "cut by a byte": lambda whole: whole[:-1],
    "emptied": lambda _: b"",
    "lengthened": lambda whole: whole + b"x",
    "reordered": lambda whole: (
        whole[:HEAD] + whole[HEAD + CHUNK : HEAD + 2 * CHUNK] + whole[HEAD : HEAD + CHUNK] + whole[HEAD + 2 * CHUNK :]
    ),
    "the same content in the clear": lambda _: DATA,
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_changed_object_is_refused_and_gives_no_wrong_byte(place, change):
    snapshot = await place.write(DATA)
    place.put(snapshot.name, CHANGES[change](place.stored(snapshot)), DATA)
    assert await place.refusal(snapshot) is Cause.SNAPSHOT_DAMAGED
    assert DATA.startswith(place.received)


async def test_an_object_opens_only_under_its_own_name_and_tenant(place):
    """The content is the same, so it is not the checksum that tells."""
    snapshot = await place.write(DATA)
    sibling = place.stored(await place.write(DATA))
    foreign = place.stored(await place.write(DATA, namespace="blue", name=snapshot.name), "blue")
    for swapped in (sibling, foreign):
        place.put(snapshot.name, swapped, DATA)
        assert (await place.refusal(snapshot), place.received) == (Cause.SNAPSHOT_DAMAGED, b"")


async def test_an_unencrypted_one_opens_only_if_it_has_its_checksum(place):
    assert await place.read(place.put("0a.v1.tar.gz", DATA, DATA)) == DATA
    assert await place.refusal(place.put("0a.v1.tar.gz", DATA[::-1], DATA)) is Cause.SNAPSHOT_DAMAGED


async def test_a_lost_key_and_a_later_format_are_not_taken_for_damage(place):
    snapshot = await place.write(b"files")
    assert await place.refusal(snapshot, KeyRing({"1": "made anew"})) is Cause.SNAPSHOT_KEY_MISSING
    assert await place.read(snapshot, KeyRing({"1": "made anew"}, "1", {"0": RING.derive("1", "snapshots")}))
    with pytest.raises(Unreadable, match="newer Sandlot"):
        await place.read(snapshot.model_copy(update={"name": snapshot.name.replace("enc1", "enc2")}))


async def test_the_manuals_script_needs_only_the_object_and_the_ring(place):
    with closing(SqliteStore(":memory:", [SECRET])) as store:
        snapshot = await place.write(DATA, ring=await KeyRing.load(store, "system"))
        secret = await store.fetch(Key(SECRET, "system", "sandlot-key-ring"))
    (place.folder / "ring.json").write_bytes(base64.b64decode(secret["data"]["ring.json"]))
    script = (ROOT / "docs/snapshot-stores.md").read_text().partition("<<'END'\n")[2].partition("END\n")[0]
    subprocess.run([sys.executable, "-c", script, "ring.json", f"red/{snapshot.name}"], cwd=place.folder, check=True)
    assert (place.folder / "snapshot.tar.gz").read_bytes() == DATA


def test_a_mistake_in_a_key_that_was_put_back_is_named():
    with pytest.raises(SetupError, match="snapshotKeys"):
        KeyRing._of({"current": "1", "keys": {"1": "first"}, "snapshotKeys": {"0": "cut short"}})


async def test_memory_does_not_grow_with_the_snapshot(place):
    pieces = [DATA[: 2**20]] * 40
    tracemalloc.start()
    try:
        snapshot = await place.write(*pieces)
        assert sum([len(chunk) async for chunk in read_archive(place.store, RING, "red", snapshot)]) == 40 * 2**20
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


async def test_a_save_that_outlasts_its_keys_retirement_still_opens(place, monkeypatch):
    async def no_wait(_):
        pass

    monkeypatch.setattr(key_ring.asyncio, "sleep", no_wait)
    with closing(SqliteStore(":memory:", [SECRET])) as store:
        as_released = json.dumps({"version": 1, "current": "1", "keys": {"1": "first"}})
        data = {"ring.json": base64.b64encode(as_released.encode()).decode()}
        await store.create(SECRET, SECRET.new("system", "sandlot-key-ring", data=data))
        stale = await KeyRing.load(store, "system")
        await key_ring.rotate(store, "system")
        await key_ring.retire(store, "system", "1")
        late = await place.write(b"files", ring=stale)
        ring = await KeyRing.load(store, "system")
    assert ring.ids == ["2"]
    assert await place.read(late, ring) == b"files"
    assert await place.refusal(await place.write(b"newer", ring=ring), stale) is Cause.SNAPSHOT_KEY_MISSING
