"""Earlier guests wrote a snapshot's members in another order, and what they stored must still open."""

import gzip
import os
import tarfile

from sandlot_guest.snapshots import RUNS_HEADER, unpacking

MODIFIED = 1_234_567_890_123_456_789


def member(name, kind=tarfile.DIRTYPE, mode=0o500, link="", **headers):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname = kind, mode, link
    info.pax_headers = {"mtime": "1234567890.123456789", **headers}
    return info.tobuf()


def test_a_snapshot_that_lists_a_whole_folder_before_going_down_is_restored(tmp_path):
    members = [
        member(".", **{RUNS_HEADER: "first\nsecond"}),
        *[member(name) for name in ("a", "b", "b/inner")],
        member("b/inner/file", tarfile.REGTYPE, 0o640),
        member("a/hard", tarfile.LNKTYPE, 0o640, "b/inner/file"),
    ]
    chunks = iter([gzip.compress(b"".join(members) + bytes(1024))])
    assert unpacking.unpack(str(tmp_path), lambda: next(chunks, b"")) == ["first", "second"]
    found = {str(path.relative_to(tmp_path)): path.stat() for path in tmp_path.rglob("*")}
    assert {name: (info.st_mode & 0o777, info.st_mtime_ns) for name, info in found.items()} == {
        **dict.fromkeys(["a", "b", "b/inner"], (0o500, MODIFIED)),
        **dict.fromkeys(["a/hard", "b/inner/file"], (0o640, MODIFIED)),
    }
    assert os.path.samestat(found["a/hard"], found["b/inner/file"])
