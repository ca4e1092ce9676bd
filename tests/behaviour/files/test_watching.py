"""Watching a folder, through the SDK, HTTP and the CLI."""

import asyncio
import json
import signal
import subprocess
import uuid
from contextlib import ExitStack

import pytest

from sandlot import AsyncSandbox, ConflictError, FileKindError, FileMissingError, SandboxGoneError, TooLargeError
from support.fixtures.gateway import SANDLOT
from support.waiting import wait_until
from support.watching import assert_shows_each_kind_of_change, changes_from


@pytest.fixture
def folder(box):
    return box.files.mkdir(uuid.uuid4().hex).path


def test_each_kind_of_change_is_shown(box, folder):
    assert_shows_each_kind_of_change(box, folder)


def test_a_folder_of_the_image_is_watched_with_root(gateway):
    with gateway.create(root=True) as box:
        assert_shows_each_kind_of_change(box, "/opt")


def test_a_users_home_is_watched_without_root(gateway):
    with gateway.create(user="user") as box, box.files.watch("/home/user") as watch:
        assert changes_from(box, watch, "mkdir /workspace/other ~/made") == [("create", "made")]


@pytest.mark.thorough_on_cluster
def test_nothing_in_new_folders_is_missed(box, folder, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/f").write_text("x")
    box.exec("mkdir -p old/deep; ln -s /tmp link", cwd=folder)
    with box.files.watch(folder, recursive=True) as watch, box.files.watch(folder) as flat:
        box.files.upload(tmp_path, f"{folder}/sent")
        script = "for n in $(seq 40); do mkdir -p $n/a/b; echo > $n/a/b/f; done; echo > old/deep/f; echo > link/out"
        found = set(changes_from(box, watch, script))
        for n in range(1, 41):
            assert {("create", f"{n}/a"), ("create", f"{n}/a/b/f"), ("write", f"{n}/a/b/f")} <= found
        assert {("write", "old/deep/f"), ("create", "sent/in/f"), ("write", "sent/in/f")} <= found
        assert not [name for _, name in found if "link" in name or ".sandlot-" in name]
        assert {name for _, name in changes_from(box, flat, "true")} <= {*map(str, range(1, 41)), "sent"}

        changes_from(box, watch, f"mv old new; mv 1 /tmp/{uuid.uuid4().hex}-away")
        assert changes_from(box, watch, "echo > new/deep/f; echo > /tmp/*-away/a/b/f") == [("write", "new/deep/f")]


@pytest.mark.thorough_on_cluster
@pytest.mark.parametrize("ending", ["rm -r in", "mv in out", "cd in; rm f; rmdir ../in; exec sleep 600"])
def test_a_watch_ends_with_its_folder(box, folder, ending):
    box.files.write(f"{folder}/in/f", "x")
    with box.files.watch(f"{folder}/in") as watch:
        process, found = box.start(ending, cwd=folder), []
        with pytest.raises(FileMissingError, match="was deleted or moved"):
            found.extend((change.type, change.name) for change in watch)
    process.kill()
    assert found == ([] if "mv" in ending else [("remove", "f")])


@pytest.mark.thorough_on_cluster
def test_what_cannot_be_watched_is_refused_at_once(box, folder):
    box.files.write(f"{folder}/f", "x")
    with pytest.raises(FileMissingError):
        box.files.watch(f"{folder}/absent")
    with pytest.raises(FileKindError):
        box.files.watch(f"{folder}/f")
    with ExitStack() as stack, pytest.raises(ConflictError, match="can have 64 watches"):
        [stack.enter_context(box.files.watch(folder)) for _ in range(65)]

    def has_room():
        try:
            with box.files.watch(folder), box.files.watch(folder):
                return True
        except ConflictError:
            return False

    wait_until(has_room, "the closed watches to end")


@pytest.mark.thorough
def test_a_tree_of_too_many_folders_is_refused(fresh_box):
    assert fresh_box.python("import os\nfor n in range(20_001): os.mkdir(str(n))").ok
    with pytest.raises(TooLargeError, match="more than 20,000 folders"):
        fresh_box.files.watch(recursive=True)


def test_a_watch_ends_when_its_sandbox_pauses_or_goes(gateway):
    box = gateway.create()
    for end, words in ((box.pause, "paused"), (box.delete, "deleted")):
        with box.files.watch() as watch:
            end()
            with pytest.raises(SandboxGoneError, match=words):
                watch.read(timeout=60)


@pytest.mark.thorough_on_cluster
def test_the_async_sdk_gives_entries_and_odd_names(gateway, box, folder):
    async def use():
        twin, name = await AsyncSandbox.connect(box.name, **gateway.access), "a\n\u2028é"
        async with twin.files.watch(folder) as watch:
            with pytest.raises(TimeoutError):
                await watch.read(timeout=0.01)
            await twin.files.write(f"{folder}/{name}", "four")
            change = await anext(aiter(watch))
        assert (change.type, change.name, change.path, change.entry.size) == ("create", name, f"{folder}/{name}", 4)
        assert await watch.read() is None

    asyncio.run(use())


@pytest.mark.thorough_on_cluster
def test_http_says_when_the_watch_is_in_place_and_keeps_alive(gateway, box, folder):
    with gateway.http.stream("GET", f"/sandboxes/{box.name}/files/watch", params={"path": folder}) as reply:
        lines = reply.iter_lines()
        assert reply.headers["content-type"] == "application/x-ndjson"
        assert (json.loads(next(lines)), next(lines)) == ({"type": "watching", "path": folder}, "")
        box.files.delete(folder)
        (last,) = map(json.loads, filter(None, lines))
    assert (last["type"], last["error"]["code"]) == ("error", "file_not_found")


@pytest.mark.thorough_on_cluster
def test_the_command_prints_changes_until_ctrl_c(gateway, box, folder):
    command, pipe = [SANDLOT, "watch", "-r", f"{box.name}:{folder}"], subprocess.PIPE
    with subprocess.Popen(command, env=gateway.env, stdout=pipe, stderr=pipe, text=True) as watching:
        try:
            assert watching.stderr.readline() == f"Watching {folder}\n"
            box.files.mkdir(f"{folder}/a/\x1b[2J")
            assert [watching.stdout.readline() for _ in range(2)] == ["create  a\n", "create  a/\\x1b[2J\n"]
        finally:
            watching.send_signal(signal.SIGINT)
    assert watching.returncode == 130
