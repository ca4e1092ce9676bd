"""Watching through E2B's SDKs: the blocking one polls, and the async one reads a stream."""

import asyncio
import uuid

import pytest
from e2b import (
    AsyncSandbox,
    FileNotFoundException,
    InvalidArgumentException,
    NotFoundException,
    Sandbox,
    SandboxException,
    TimeoutException,
)

from support.fixtures.e2b import e2b_options


def summary(events):
    return [(event.type.value, event.name) for event in events]


@pytest.fixture
def top(e2b_box):
    e2b_box.files.make_dir(name := uuid.uuid4().hex)
    return name


@pytest.mark.parametrize("which", ["e2b_box", "e2b_box_without_root"])
def test_a_watcher_has_each_change_by_the_time_that_its_call_returns(gateway, request, which):
    files, top = request.getfixturevalue(which).files, uuid.uuid4().hex
    files.write(f"{top}/old", "x")
    plain, full = (
        files.watch_dir(top),
        files.watch_dir(top, recursive=True, include_entry=True, allow_network_mounts=True),
    )
    files.write(f"{top}/old", "y")
    files.write(f"{top}/new/f", "four")
    files.rename(f"{top}/old", f"{top}/moved")
    files.remove(f"{top}/moved")
    events = plain.get_new_events()
    # With root, a new folder is handed to its owner, as it is by envd.
    assert [each for each in summary(events) if each != ("chmod", "new")] == [
        ("write", "old"),
        ("create", "new"),
        ("rename", "old"),
        ("create", "moved"),
        ("remove", "moved"),
    ]
    assert not any(event.entry for event in events)
    assert plain.get_new_events() == []
    plain.stop()
    written = [event.entry for event in full.get_new_events() if summary([event]) == [("write", "new/f")]]
    assert (written[0].path, written[0].size, written[0].owner) == (f"/home/user/{top}/new/f", 4, "user")

    files.remove(top)
    assert summary(full.get_new_events()) == [("remove", "new/f"), ("remove", "new")]
    with pytest.raises(NotFoundException, match="was deleted or moved"):
        full.get_new_events()
    full.stop()


@pytest.mark.thorough_on_cluster
def test_a_watcher_that_falls_behind_says_so_after_what_it_kept(gateway, e2b_box, top):
    watcher = e2b_box.files.watch_dir(top)
    code = f"import os\nos.chdir('{top}')\nfor _ in range(7000): os.mkdir('d' * 250); os.rmdir('d' * 250)"
    assert gateway.http.post(f"/sandboxes/{e2b_box.sandbox_id}/python", json={"python": code}).json()["status"] == "ok"
    assert 10_000 < len(watcher.get_new_events()) < 14_000
    with pytest.raises(SandboxException, match="some are lost"):
        watcher.get_new_events()
    watcher.stop()


@pytest.mark.thorough_on_cluster
def test_a_stream_gives_changes_until_its_timeout(gateway, e2b_box, top):
    async def use():
        files = (await AsyncSandbox.connect(e2b_box.sandbox_id, timeout=3 * 3600, **e2b_options(gateway))).files
        events = asyncio.Queue()
        await files.make_dir(top, user="root")
        watcher = await files.watch_dir(top, events.put, user="root", include_entry=True)
        await files.write(f"/root/{top}/f", "x")
        found = [await events.get(), await events.get()]
        assert (summary(found), found[1].entry.size) == ([("create", "f"), ("write", "f")], 1)
        await watcher.stop()

        with pytest.raises(FileNotFoundException):
            await files.watch_dir(f"{top}/absent", events.put)
        with pytest.raises(InvalidArgumentException, match="not a directory"):
            await files.watch_dir(f"/root/{top}/f", events.put)
        await files.watch_dir(top, events.put, on_exit=events.put, timeout=2)
        assert isinstance(await events.get(), TimeoutException)

    asyncio.run(use())


@pytest.mark.thorough_on_cluster
def test_a_pause_ends_both_kinds_of_watch(gateway):
    async def use():
        with gateway.create(user="user") as box:
            watcher, ends = Sandbox.connect(box.name, **e2b_options(gateway)).files.watch_dir("."), asyncio.Queue()
            await (await AsyncSandbox.connect(box.name, **e2b_options(gateway))).files.watch_dir(".", print, ends.put)
            box.pause()
            assert "was not found" in str(await ends.get())
            box.resume()
            with pytest.raises(NotFoundException, match="was paused"):
                watcher.get_new_events()

    asyncio.run(use())
