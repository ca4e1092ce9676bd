"""Files through E2B's SDKs."""

import asyncio
import gzip
import hashlib
import io
import os
import time
import uuid

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    SandboxException,
)
from e2b import Sandbox as E2bSandbox

from sandlot import Sandbox
from support.fixtures.e2b import e2b_options

pytestmark = pytest.mark.thorough_on_cluster


@pytest.fixture(params=["e2b_box", "e2b_box_without_root"])
def either(request, gateway):
    return request.getfixturevalue(request.param)


@pytest.fixture
def top():
    return uuid.uuid4().hex


def test_a_files_life(either, top):
    files, whole = either.files, f"/home/user/{top}"
    written = files.write(f"{top}/a/f.txt", "héllo")
    assert (written.name, written.type, written.path) == ("f.txt", FileType.FILE, f"{whole}/a/f.txt")
    assert files.read(f"~/{top}/a/f.txt") == files.read(written.path, gzip=True) == "héllo"
    info = files.get_info(f"./{top}/a/f.txt")
    assert (info.path, info.size, info.mode, info.permissions) == (written.path, 6, 0o644, "-rw-r--r--")
    assert abs(info.modified_time.timestamp() - time.time()) < 3600

    assert files.write(f"~/{top}/empty", b"").path == f"{whole}/empty"
    assert files.read(f"{top}/empty", format="bytes") == b""
    assert (files.make_dir(f"{top}/b/c"), files.make_dir(f"{top}/b/c")) == (True, False)
    assert files.rename(written.path, f"{top}/d/moved").path == f"{whole}/d/moved"
    files.rename(f"{top}/d/moved", f"{top}/empty")
    assert [entry.name for entry in files.list(top)] == ["a", "b", "d", "empty"]
    found = files.list(top, depth=1000)
    assert [entry.path.removeprefix(whole) for entry in found] == ["/a", "/b", "/b/c", "/d", "/empty"]
    assert {(entry.owner, entry.group) for entry in found} == {("user", "user")}
    assert (found[0].type, found[0].permissions) == (FileType.DIR, "drwxr-xr-x")

    for _ in range(2):
        files.remove(top)
    assert not files.exists(top)


def test_errors_have_envds_words(either, top):
    files = either.files
    files.write(f"{top}/f", "x")
    for call, kind, words in [
        (lambda: files.read(f"{top}/absent"), FileNotFoundException, "absent"),
        (lambda: files.list(f"{top}/absent"), FileNotFoundException, "absent"),
        (lambda: files.rename(f"{top}/absent", f"{top}/g"), FileNotFoundException, "absent"),
        (lambda: files.get_info(f"{top}/f/g"), FileNotFoundException, "not a directory"),
        (lambda: files.read(top), InvalidArgumentException, "is a directory"),
        (lambda: files.write(top, bytes(8 << 20)), InvalidArgumentException, "is a directory"),
        (lambda: files.write(f"{top}/f/g", "x"), InvalidArgumentException, "not a directory"),
        (lambda: files.list(f"{top}/f"), InvalidArgumentException, "not a directory"),
        (lambda: files.make_dir(f"{top}/f"), InvalidArgumentException, "already exists"),
        (lambda: files.remove("/"), SandboxException, "permission denied"),
        (lambda: files.write(f"{top}/f", "y", metadata={"a": "b"}), SandboxException, "metadata is not supported"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert files.read(f"{top}/f") == "x"


def test_links_times_and_a_list_that_would_be_cut_short(gateway, e2b_box, top):
    script = f"mkdir -p {top}/d deep{top}/$(seq -s/ 70); cd {top}; ln -s d link; ln -s no broken; touch -d @1.5 d"
    assert gateway.http.post(f"/sandboxes/{e2b_box.sandbox_id}/exec", json={"shell": script}).json()["exitCode"] == 0
    broken, folder, link = e2b_box.files.list(top)
    assert (link.type, link.symlink_target, link.symlink_target_type) == (FileType.SYMLINK, folder.path, FileType.DIR)
    assert (broken.type, broken.symlink_target, broken.symlink_target_type) == (FileType.SYMLINK, "no", None)
    assert folder.modified_time.timestamp() == 1.5
    with pytest.raises(InvalidArgumentException, match="List a part of it"):
        e2b_box.files.list(f"deep{top}", depth=100)


def test_root_has_its_own_home_and_files(e2b_box, e2b_box_without_root, top):
    files = e2b_box.files
    assert files.write(f"{top}/f", "root's", user="root").path == f"/root/{top}/f"
    assert files.read(f"~/{top}/f", user="root") == "root's"
    files.make_dir(f"{top}/d", user="root")
    files.rename(f"{top}/f", f"{top}/e/f", user="root")
    files.write(f"/root/{top}/e/f", "an edit keeps the owner", user="user")
    assert [entry.owner for entry in files.list(top, depth=2, user="root")] == ["root"] * 3
    files.remove(top, user="root")
    assert not files.exists(f"/root/{top}")
    with pytest.raises(InvalidArgumentException, match='no user "nemo"'):
        files.write(top, "x", user="nemo")

    with pytest.raises(InvalidArgumentException, match="allowRoot"):
        e2b_box_without_root.files.write(top, "x", user="root")
    with pytest.raises(SandboxException, match="permission denied"):
        e2b_box_without_root.files.write("/etc/f", "x")


def test_several_files_with_odd_names(e2b_box, top):
    names = ['q"uote', "a b;c=d", "é😀", "100%20", "line\nbreak", "back\\slash", "sub/.hidden"]
    written = e2b_box.files.write_files([{"path": f"{top}/{name}", "data": f"\r\n--{name}\r\n"} for name in names])
    assert [each.path for each in written] == [f"/home/user/{top}/{name}" for name in names]
    assert [e2b_box.files.read(f"{top}/{name}") for name in names] == [f"\r\n--{name}\r\n" for name in names]


@pytest.mark.parametrize("options", [{}, {"gzip": True}, {"use_octet_stream": False}], ids=["raw", "gzip", "form"])
def test_a_large_file_is_streamed_both_ways(e2b_box, top, options):
    data = os.urandom(4 << 20) + bytes(28 << 20)
    e2b_box.files.write(top, io.BytesIO(data), **options)
    with e2b_box.files.read(top, format="stream") as stream:
        assert hashlib.sha256(b"".join(stream)).digest() == hashlib.sha256(data).digest()
    e2b_box.files.remove(top)


def test_an_upload_that_is_malformed_leaves_the_old_file(e2b_box, top):
    e2b_box.files.write(top, "old")
    url, packed = e2b_box.upload_url(top), gzip.compress(b"new")
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\nnew\r\n'
    form, zipped = {"Content-Type": "multipart/form-data; boundary=b"}, {"Content-Encoding": "gzip"}
    with httpx.Client(trust_env=False) as http:
        for headers, body, status in [
            (zipped, packed[:-1], 400),
            (zipped, packed + b"junk", 400),
            ({"Content-Encoding": "br"}, b"new", 501),
            (form, part, 400),
            (form, part * 2 + b"--b--", 400),
            (form, part.replace(b'"file"', b'"other"') + b"--b--", 400),
        ]:
            reply = http.post(url, headers=headers, content=body)
            assert (reply.status_code, reply.json()["code"]) == (status, status), body
        assert e2b_box.files.read(top) == "old"
        assert http.post(url, headers=zipped, content=packed * 2).is_success
    assert e2b_box.files.read(top) == "newnew"


def test_the_async_sdk(gateway, e2b_box, top):
    async def use():
        async def pieces():
            yield b"one"
            yield b"two"

        files = (await AsyncSandbox.connect(e2b_box.sandbox_id, timeout=3 * 3600, **e2b_options(gateway))).files
        await files.write(f"{top}/a", pieces(), gzip=True)
        await files.write_files([{"path": f"{top}/{name}", "data": name} for name in "bc"])
        await files.rename(f"{top}/a", f"{top}/d")
        await files.remove(f"{top}/b")
        assert await files.make_dir(f"{top}/e")
        assert [entry.name for entry in await files.list(top)] == ["c", "d", "e"]
        assert [chunk async for chunk in await files.read(f"{top}/d", format="stream")] == [b"onetwo"]

    asyncio.run(use())


def test_sandlots_own_calls_make_the_users_files_too(gateway, e2b_box, top, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/f").write_text("old")
    (tmp_path / "link").symlink_to("/etc/passwd")
    files = Sandbox.connect(e2b_box.sandbox_id, **gateway.access).files
    files.upload(tmp_path, f"{top}/a/sent")
    files.replace(f"{top}/a/sent/in/f", "old", "new")
    files.write(f"{top}/b/added", "x", append=True)
    files.move(f"{top}/a", f"/dev/shm/{top}")
    files.move(f"/dev/shm/{top}", f"{top}/c/back")
    assert [entry.owner for entry in files.list(top, depth=9)] == ["user"] * 8
    assert files.stat("/etc/passwd").owner == "root"


def test_gzip_that_unpacks_past_the_disk_limit_leaves_nothing(gateway):
    with gateway.create(resources={"disk": "64Mi"}) as box:
        files = E2bSandbox.connect(box.name, **e2b_options(gateway)).files
        before = files.list(".")
        with pytest.raises(NotEnoughSpaceException):
            files.write("big", bytes(80 << 20), gzip=True)
        assert files.list(".") == before
