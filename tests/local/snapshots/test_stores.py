"""The stores of snapshots: a folder, the volume's server on a socket, and S3 on a real SeaweedFS."""

import asyncio
import hashlib
import math
import os
import random
import shutil
import socket
import stat
import subprocess
import sys
import traceback
from contextlib import AsyncExitStack

import aiohttp
import pytest
from yarl import URL

from sandlot import PauseError
from sandlot.errors import SetupError
from sandlot_core.config import Config
from sandlot_core.key_ring import KeyRing
from sandlot_core.snapshots.stores.base import NotStored, StoreFailed
from sandlot_core.snapshots.stores.choice import cluster_store, local_store
from sandlot_core.snapshots.stores.folder import FolderStore
from sandlot_core.snapshots.stores.volume import VolumeStore
from sandlot_core.snapshots.stores.volume_server import serving
from sandlot_core.snapshots.stores.volume_tokens import authorization
from support.decrypting import decrypted
from support.fixtures.gateway import serve
from support.fixtures.s3 import free_ports

pytestmark = pytest.mark.anyio
MIB = 1024 * 1024
BLOCK = random.Random(0).randbytes(MIB)
RING = KeyRing({"1": "old", "2": "new"}, "2")


def only(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


class Folder:
    def __init__(self, folder):
        self.folder = folder
        self.store = local_store(folder)

    def unfinished(self):
        return len(list(self.folder.glob(".partial/*")))


class Volume(Folder):
    def __init__(self, folder):
        self.folder, self.running, [self.port] = folder, AsyncExitStack(), free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"
        self.store = VolumeStore(self.url, RING)

    async def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        await self.running.enter_async_context(serving(FolderStore(self.folder), RING, listener, 0))

    async def stop(self):
        await self.running.aclose()


class Bucket:
    def __init__(self, s3, folder):
        self.s3, self.store, self.before = s3, local_store(folder), s3.unfinished_uploads()

    def unfinished(self):
        return len(self.s3.unfinished_uploads() - self.before)

    async def start(self):
        self.s3.start()

    async def stop(self):
        self.s3.stop()


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "SANDLOT_SNAPSHOTS"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def s3_env(s3, own_environment, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return s3


@pytest.fixture(params=["folder", "volume", "s3"])
def place(request, tmp_path, own_environment):
    if request.param == "s3":
        return Bucket(request.getfixturevalue("s3_env"), tmp_path)
    return {"folder": Folder, "volume": Volume}[request.param](tmp_path / "snapshots")


@pytest.fixture
async def store(place):
    async with AsyncExitStack() as stack:
        if isinstance(place, Volume):
            await place.start()
            stack.push_async_callback(place.stop)
        stack.push_async_callback(place.store.aclose)
        yield place.store


async def of(*chunks):
    for chunk in chunks:
        yield chunk


async def blocks(count, then=None, more=0):
    for number in range(count + more):
        yield b"%d" % number + BLOCK
        if then and number == count - 1:
            await then()


async def digest(chunks):
    total = hashlib.sha256()
    async for chunk in chunks:
        assert type(chunk) is bytes
        assert len(chunk) < 8 * MIB
        total.update(chunk)
    return total.hexdigest()


async def read(store, name, namespace="red"):
    return b"".join([chunk async for chunk in store.get(namespace, name)])


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)


def cluster(**snapshots):
    return cluster_store(Config(namespace="sandlot-system", tenants=[], snapshots=snapshots), RING)


async def test_a_large_snapshot_comes_back_as_it_went(store):
    await store.put("red", "big.tar.gz", blocks(30))
    assert await digest(store.get("red", "big.tar.gz")) == await digest(blocks(30))


async def test_objects_are_listed_replaced_and_deleted_by_tenant(store):
    assert await store.sizes("red") == {}
    await store.put("red", "a", of(b"first"))
    await store.put("red", "a", of(b"sec", b"", b"ond"))
    await store.put("red", "empty", of())
    await store.put("red-2", "a", of(b"other"))
    assert [await read(store, name) for name in sorted(await store.sizes("red"))] == [b"second", b""]

    await store.delete("red", "a")
    await store.delete("red", "a")
    assert await store.sizes("red") == {"empty": 0}
    assert await read(store, "a", "red-2") == b"other"
    with pytest.raises(NotStored):
        await read(store, "a")


async def test_a_source_that_raises_changes_nothing(place, store):
    # An OSError, which a store could take for its own.
    failure = ConnectionResetError("the sandbox went away")

    async def fail():
        await until(place.unfinished)
        raise failure

    await store.put("red", "a", of(b"before"))
    with pytest.raises(ConnectionResetError) as raised:
        # Less than one of S3's parts, since a part that is on its way can outlive the abort.
        await store.put("red", "a", blocks(7, fail))
    assert raised.value is failure
    await until(lambda: not place.unfinished())
    assert await read(store, "a") == b"before"


async def test_a_cancelled_put_stores_nothing(place, store):
    putting = asyncio.create_task(store.put("red", "a", blocks(1, asyncio.Event().wait)))
    await until(place.unfinished)
    assert await store.sizes("red") == {}
    putting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await putting
    await until(lambda: not place.unfinished())
    assert await store.sizes("red") == {}


@pytest.mark.parametrize("name", ["..", "../blue/a", ".partial", "a\n", ""])
async def test_a_name_is_one_plain_segment(store, name):
    for call in (store.put("red", name, of(b"x")), read(store, name), store.delete(name, "a"), store.sizes(name)):
        with pytest.raises(StoreFailed, match="not a name"):
            await call


@only("volume", "s3")
async def test_a_store_that_stops_midway_fails_every_call_and_works_again(place, store):
    await store.put("red", "kept", blocks(30))
    reading = store.get("red", "kept")
    await anext(reading)

    with pytest.raises(StoreFailed):
        await store.put("red", "cut", blocks(10, place.stop, more=10_000))
    calls = (digest(reading), read(store, "kept"), store.sizes("red"), store.delete("red", "kept"))
    errors = await asyncio.gather(*calls, store.put("red", "new", of(b"x")), return_exceptions=True)
    assert [type(error) for error in errors] == [StoreFailed] * 5

    await place.start()
    assert list(await store.sizes("red")) == ["kept"]
    assert await digest(store.get("red", "kept")) == await digest(blocks(30))


async def test_a_disk_says_how_much_is_free_and_a_bucket_has_no_end(place, store, tmp_path):
    expected = math.inf if isinstance(place, Bucket) else shutil.disk_usage(tmp_path).free
    assert await store.free_bytes() == pytest.approx(expected, rel=0.2)


@only("folder")
async def test_only_its_owner_can_read_a_folder(place, store):
    await store.put("red", "a", of(b"x"))
    paths = (place.folder, place.folder / "red", place.folder / "red/a")
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]


@only("folder")
async def test_what_a_crash_left_is_swept_but_not_what_is_being_written(place, store):
    async def sweep():
        (place.folder / ".partial/left").write_bytes(b"half")
        await FolderStore(place.folder).sizes("red")
        assert place.unfinished() == 1

    await store.put("red", "a", blocks(1, sweep, more=1))
    assert await digest(store.get("red", "a")) == await digest(blocks(2))


@only("folder", "volume")
async def test_a_folder_that_cannot_be_written_says_why(place, store):
    place.folder.write_text("a file is in the way")
    with pytest.raises(StoreFailed, match="Not a directory"):
        await store.put("red", "a", blocks(20))


@only("volume")
async def test_the_volume_takes_any_key_of_the_ring_and_no_other(place, store):
    await VolumeStore(place.url, KeyRing({"1": "old"})).put("red", "a", of(b"x"))
    stranger = VolumeStore(place.url, KeyRing({"1": "another"}))
    for call in (
        stranger.put("red", "b", of()),
        read(stranger, "a"),
        stranger.delete("red", "a"),
        stranger.sizes("red"),
    ):
        with pytest.raises(StoreFailed, match="does not know the operator's key"):
            await call
    async with aiohttp.request("GET", f"{place.url}/v1/red/a") as response:
        assert response.status == 401
    assert await store.sizes("red") == {"a": 1}


@only("volume")
async def test_the_volumes_server_checks_names_itself(place, store):
    await store.put("red", "a", of(b"x"))
    url = URL(f"{place.url}/v1/blue/..%2Fred%2Fa", encoded=True)
    async with aiohttp.request("GET", url, headers={"Authorization": authorization(RING, "2")}) as response:
        assert response.status == 400


@pytest.mark.parametrize("wrong", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
async def test_wrong_credentials_are_not_echoed(s3_env, wrong, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv(wrong, "not-the-right-one")
    store = local_store(tmp_path)
    for call in (store.put("red", "a", of(b"x")), read(store, "a"), store.delete("red", "a"), store.sizes("red")):
        with pytest.raises(StoreFailed, match=r"request: (InvalidAccessKeyId|SignatureDoesNotMatch)\.$") as raised:
            await call
        shown = "".join(traceback.format_exception(raised.value)) + caplog.text
        assert os.environ["AWS_ACCESS_KEY_ID"] not in shown
        assert os.environ["AWS_SECRET_ACCESS_KEY"] not in shown


async def test_a_missing_bucket_is_not_taken_for_a_lost_snapshot(s3_env):
    with pytest.raises(StoreFailed, match="NoSuchBucket") as raised:
        await read(cluster(url="s3://absent"), "a")
    assert not isinstance(raised.value, NotStored)


async def test_a_cluster_uses_the_charts_endpoint_and_prefix(s3_env, monkeypatch, tmp_path):
    await local_store(tmp_path).put("red", "a", of(b"x"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    url, given = s3_env.env["SANDLOT_SNAPSHOTS"], {"endpoint": s3_env.endpoint, "region": "eu-west-1"}
    assert await cluster(url=f"{url}/", **given).sizes("red") == {"a": 1}
    assert await cluster(url=f"{url}-other", **given).sizes("red") == {}


async def test_a_cluster_with_no_store_says_what_to_set():
    for call in (cluster().put("red", "a", of(b"x")), read(cluster(), "a")):
        with pytest.raises(StoreFailed, match=r"snapshots\.url"):
            await call
    assert await cluster().sizes("red") == {}
    assert isinstance(cluster(volume=True), VolumeStore)


async def test_the_variable_can_name_another_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("SANDLOT_SNAPSHOTS", str(tmp_path / "other"))
    await local_store(tmp_path / "usual").put("red", "a", of(b"x"))
    assert list(tmp_path.glob("*/red/a")) == [tmp_path / "other/red/a"]


@pytest.mark.parametrize("url", ["az://bucket", "gs://", "s3://", "s3://me:secret@bucket"])
def test_a_malformed_address_is_refused(url, monkeypatch, tmp_path):
    monkeypatch.setenv("SANDLOT_SNAPSHOTS", url)
    with pytest.raises(SetupError, match="s3://BUCKET/PREFIX"):
        local_store(tmp_path)


def test_a_folder_needs_no_network_library():
    code = "from sandlot_core.snapshots.stores.choice import *; local_store(Path('x'))"
    code += "; import sys; print(*sys.modules)"
    assert not {"obstore", "aiohttp"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_a_sandbox_is_paused_into_a_bucket_that_stops_and_comes_back(s3, sandlot_home, tmp_path, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    with serve(tmp_path) as gateway, gateway.create() as box:
        box.exec("head -c 12M /dev/urandom > data; md5sum data > sum")
        s3.stop()
        with pytest.raises(PauseError, match="goes on running"):
            box.pause()
        s3.start()
        assert box.pause().phase == "Paused"
        assert not list(gateway.state.rglob("*.tar.gz*"))
        assert decrypted(gateway, tmp_path, "--sandbox", box.name).keys() == {"data", "sum"}
        assert box.exec("md5sum -c sum").ok
        assert s3.env["AWS_SECRET_ACCESS_KEY"] not in box.exec("cat /proc/*/environ").stdout
