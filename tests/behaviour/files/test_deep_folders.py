"""Folders that are deeper than Python recurses, or than a path can name."""

import io
import tarfile

import pytest

from sandlot import InvalidRequestError

pytestmark = pytest.mark.thorough_on_cluster

MAKE = """
import os
for _ in range(depth):
    os.mkdir(name)
    os.chdir(name)
open("leaf.txt", "w").write("found")
os.link("leaf.txt", "/workspace/hard"), os.symlink("leaf.txt", "link"), os.mkdir("shut", 0o500)
os.utime(".", ns=(0, 1_234_567_890_123_456_789))
"""
LOOK = """
import os
for _ in range(depth):
    os.chdir(name)
result = [open("link").read(), oct(os.stat("shut").st_mode), os.stat(".").st_mtime_ns, os.stat("leaf.txt").st_nlink]
"""
AS_MADE = ["found", "0o40500", 1_234_567_890_123_456_789]
LONG_PATH = pytest.param({"name": "d" * 60, "depth": 80}, id="long path")
MANY_LEVELS = pytest.param({"name": "deep", "depth": 1100}, id="1100")
DEEPEST = pytest.param({"name": "d", "depth": 2500}, id="2500", marks=pytest.mark.thorough)


def run(box, code, tree, **options):
    ran = box.python(code, tree, timeout=200, **options)
    assert ran.ok, ran.error
    return ran.result


@pytest.mark.parametrize("tree", [LONG_PATH, DEEPEST])
def test_they_are_kept_by_a_pause_and_a_fork(fresh_box, tree):
    run(fresh_box, MAKE, tree)
    assert fresh_box.pause().phase == "Paused"
    assert run(fresh_box, LOOK, tree) == [*AS_MADE, 2]
    with fresh_box.fork() as fork:
        assert run(fork, LOOK, tree) == [*AS_MADE, 2]


@pytest.mark.parametrize("tree", [MANY_LEVELS, DEEPEST])
def test_they_are_searched_moved_and_deleted(fresh_box, tree):
    files, top = fresh_box.files, tree["name"]
    leaf = "/".join(["/workspace", *[top] * tree["depth"], "leaf.txt"])
    run(fresh_box, MAKE, tree)

    found = files.glob("**/leaf.txt")
    assert ([entry.path for entry in found], found.truncated) == ([leaf], False)
    assert [match.path for match in files.search("found", top, timeout=45)] == [leaf]
    with pytest.raises(InvalidRequestError, match="too deep"):
        files.download(top, "unused")

    files.move(top, f"/tmp/{top}")
    assert run(fresh_box, LOOK, tree, cwd="/tmp") == [*AS_MADE, 1]
    files.delete(f"/tmp/{top}", recursive=True)
    assert (files.exists(top), files.exists(f"/tmp/{top}")) == (False, False)


@pytest.mark.thorough
def test_a_long_path_gets_its_folders_and_goes_both_ways_in_an_archive(gateway, fresh_box):
    inner, route = "d/" * 1100 + "leaf.txt", f"/sandboxes/{fresh_box.name}/files/archive"
    fresh_box.files.write(f"first/{inner}", "found")
    archive = gateway.http.get(route, params={"path": "first"}, timeout=250).content
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        assert opened.getnames()[-1] == inner
    assert gateway.http.put(route, params={"path": "second"}, content=archive, timeout=250).status_code == 204
    assert fresh_box.files.read_text(f"second/{inner}") == "found"


def test_a_file_at_the_bottom_counts_against_the_disk_limit(gateway):
    fill = """
import os
for _ in range(20):
    os.mkdir("d" * 250), os.chdir("d" * 250)
for path in ("filler", "/tmp/filler"):
    with open(path, "wb") as file:
        file.writelines([bytes(2**20)] * 12)
"""
    with gateway.create(resources={"disk": "16Mi"}) as box:
        assert box.python(fill).error.type == "DiskFull"
