"""The version of E2B's SDK that OpenAI Agents pins, used as that package uses it."""

import asyncio
import base64
import io
import secrets
import tarfile
import time

import httpx
from checks import raises, report
from e2b import (
    AsyncSandbox,
    CommandExitException,
    FileNotFoundException,
    PtySize,
    Sandbox,
    SandboxQuery,
    TimeoutException,
)

METADATA = {"a run": secrets.token_hex(4)}
box = Sandbox.create("python", timeout=600, metadata=METADATA, secure=True, lifecycle={"on_timeout": "pause"})


def check_listing_timeouts_and_metrics():
    assert [info.sandbox_id for info in Sandbox.list(SandboxQuery(metadata=METADATA)).next_items()] == [box.sandbox_id]
    box.set_timeout(2000)
    assert box.get_info().end_at.timestamp() > time.time() + 1900
    assert box.get_metrics()[0].mem_total == 512 * 2**20


def check_commands():
    assert box.commands.run("pwd; setsid echo $A", envs={"A": "1"}).stdout == "/home/user\n1\n"
    assert box.commands.run("whoami", user="root").stdout == "root\n"
    with raises(CommandExitException, "code 3"):
        box.commands.run("exit 3")
    with raises(TimeoutException):
        box.commands.run("sleep 300", timeout=0.3)
    cat = box.commands.run("cat", background=True, stdin=True)
    assert cat.pid in [process.pid for process in box.commands.list()]
    box.commands.send_stdin(cat.pid, "text")
    box.commands.close_stdin(cat.pid)
    assert cat.wait().stdout == "text"


def check_files_and_archives_in_workspace():
    assert box.files.make_dir("/workspace/project")
    box.files.write("/workspace/project/a.bin", bytes(range(256)))
    packed = box.commands.run("tar -cf - project | base64 -w0", cwd="/workspace").stdout
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed))) as archive:
        assert archive.extractfile("project/a.bin").read() == bytes(range(256))
    assert httpx.get(box.download_url("/workspace/project/a.bin"), trust_env=False).content == bytes(range(256))
    box.files.remove("/workspace/project")
    with raises(FileNotFoundException):
        box.files.read("/workspace/project/a.bin")


async def check_terminals_and_watching():
    same, screen, events = await AsyncSandbox.connect(box.sandbox_id), bytearray(), asyncio.Queue()
    await same.files.make_dir("watched")
    watch = await same.files.watch_dir("watched", events.put_nowait)
    terminal = await same.pty.create(PtySize(rows=24, cols=80), screen.extend)
    await same.pty.send_stdin(terminal.pid, b"stty size; touch watched/a; exit\n")
    await terminal.wait()
    assert b"24 80" in screen
    assert (await asyncio.wait_for(events.get(), 60)).name == "a"
    await watch.stop()


def check_pause_and_snapshots():
    box.files.write("kept", "text")
    snapshot = box.create_snapshot().snapshot_id
    try:
        with Sandbox.create(snapshot, allow_internet_access=False) as copy:
            assert copy.files.read("kept") == "text"
    finally:
        assert Sandbox.delete_snapshot(snapshot)
    box.pause()
    assert not box.is_running()
    assert Sandbox.connect(box.sandbox_id).files.read("kept") == "text"


with box:
    report(globals())
