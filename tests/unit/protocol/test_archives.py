"""A sandbox makes the archive that a download unpacks, so it may hold anything."""

import asyncio
import io
import os
import tarfile
from tarfile import CHRTYPE, FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest

from sandlot_protocol.archives.reading import BadArchive, unpack
from sandlot_protocol.errors import WireError


def tar(*members, format=tarfile.PAX_FORMAT):
    data = b""
    for name, kind, link in members:
        member = tarfile.TarInfo(name)
        member.type, member.linkname, member.mode = kind, link, 0o6777
        data += member.tobuf(format)
    return data + bytes(1024)


async def in_chunks(data):
    stream = io.BytesIO(data)
    while chunk := stream.read(333):
        yield chunk


def download(data, target, **options):
    return asyncio.run(unpack(in_chunks(data), str(target), outward_links=False, **options))


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", REGTYPE, "")],
        [("a/../../outside", REGTYPE, "")],
        [("hard", LNKTYPE, "../outside")],
        [("link", SYMTYPE, "."), ("link/file", REGTYPE, "")],
        [(".", REGTYPE, "")],
        [("a" * 100_000, REGTYPE, "")],
    ],
)
def test_a_bad_archive_writes_nothing(target, members):
    with pytest.raises(BadArchive):
        download(tar(("first", REGTYPE, ""), *members), target)
    assert not target.exists()


def test_an_absolute_name_is_refused(target):
    with pytest.raises(BadArchive, match="outside its folder"):
        download(tar((str(target.with_name("outside")), REGTYPE, "")), target)


def test_devices_and_links_that_lead_outside_are_left_out(target):
    kept = [("a/here", SYMTYPE, ".."), ("file", REGTYPE, ""), ("hard", LNKTYPE, "file")]
    links = [("up", SYMTYPE, ".."), ("chain", SYMTYPE, "a/here/.."), ("absolute", SYMTYPE, str(target.parent))]
    others = [("device", CHRTYPE, ""), ("pipe", FIFOTYPE, ""), ("moved", LNKTYPE, "a/here")]
    assert download(tar(*kept, *links, *others), target) == [name for name, _, _ in links + others]
    assert {path.name for path in target.iterdir()} == {"a", "file", "hard"}
    assert not (target / "file").stat().st_mode & 0o7000


def test_a_link_that_is_there_already_is_never_followed(target):
    target.mkdir()
    (target / "folder").symlink_to("..")
    (target / "file").symlink_to("../outside")
    with pytest.raises(NotADirectoryError):
        download(tar(("folder/outside", REGTYPE, "")), target)
    download(tar(("file", REGTYPE, "")), target)
    assert not (target / "file").is_symlink()


def test_gnu_long_names_are_read(target):
    download(tar(("n" * 200, REGTYPE, ""), ("link", SYMTYPE, "n" * 200), format=tarfile.GNU_FORMAT), target)
    assert (target / "link").read_bytes() == b""


def test_each_folder_is_looked_at_once(target, monkeypatch):
    looks, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda *args, **options: looks.append(args) or lstat(*args, **options))
    download(tar(*[(f"{'d/' * 30}f{number}", REGTYPE, "") for number in range(100)]), target)
    assert len(looks) < 100


@pytest.mark.parametrize("ending", [WireError, asyncio.CancelledError], ids=["hang-up", "pause"])
def test_an_upload_that_is_stopped_halfway_is_undone(target, monkeypatch, ending):
    class Caller:
        def require_open(self):
            if (target / "new/second").exists():
                raise ending

    monkeypatch.setattr("sandlot_protocol.time_slices._SLICE_SECONDS", 0)
    target.mkdir()
    (target / "first").write_text("old")
    with pytest.raises(ending):
        download(tar(*[(name, REGTYPE, "") for name in ("first", "new/second", "third")]), target, caller=Caller())
    assert {path.name: path.read_text() for path in target.iterdir()} == {"first": "old"}
