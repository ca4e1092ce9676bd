"""Setting up a machine for the local fleet, and the life of one runsc process on it."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from sandlot.errors import SetupError
from sandlot.home import locked
from sandlot.models.sandboxes import Limits
from sandlot.models.work import Work
from sandlot_core.guests.remote_run import spec_of
from sandlot_operator.machines.local.builds import mark_in_use
from sandlot_operator.machines.local.host import Host, prepare_host
from sandlot_operator.machines.local.images import base_image
from sandlot_operator.machines.local.images.runtime import Runtime
from sandlot_operator.machines.local.process import SandboxProcess
from sandlot_protocol.client import Guest
from sandlot_protocol.framing import OFFSET, Frame, parse_message
from sandlot_protocol.messages.runs import FollowRun, Outcome
from sandlot_protocol.messages.turns import Grant, TakeTurn
from support.host_processes import descendants_of, mounts_in, processes_of
from support.waiting import wait_until

KEY = "a key for tests"
GATEWAY = f"""
import asyncio, pathlib, sys
from sandlot.models.sandboxes import Limits
from sandlot_operator.machines.local.host import prepare_host
from sandlot_operator.machines.local.process import SandboxProcess

async def main():
    host = prepare_host()
    process = await SandboxProcess.start(host, pathlib.Path(sys.argv[1]), "demo", {KEY!r}, Limits())
    print(flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await process.stop()

asyncio.run(main())
"""
ADOPTING_GATEWAY = f"""
import asyncio, ctypes, pathlib, sys
from sandlot.models.sandboxes import Limits
from sandlot_operator.machines.local.host import prepare_host
from sandlot_operator.machines.local.process import SandboxProcess

async def main(host):
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
    for _ in range(4):
        process = await SandboxProcess.start(host, pathlib.Path(sys.argv[1]), "demo", {KEY!r}, Limits())
        await process.stop()

asyncio.run(main(prepare_host()))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def host(sandlot_home: Path) -> Host:
    return prepare_host()


async def shell(address: str, script: str) -> str:
    request = FollowRun(id=os.urandom(8).hex(), live=False, start=spec_of(Work(shell=script)))
    printed = b""
    async with Guest(address, KEY).operation(request) as (channel, _):
        while (frame := await channel.receive())[0] is not Frame.MESSAGE:
            printed += frame[1][OFFSET.size :]
    return printed.decode()


@contextmanager
def gateway(folder: Path) -> Iterator[int]:
    """The pid of another process that holds one sandbox."""
    command = [sys.executable, "-c", GATEWAY, str(folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        assert process.stdout.readline()
        yield process.pid


def cgroups_of(host: Host, folder: Path) -> list[Path]:
    (bundle,) = folder.glob("*.bundle")
    return list(host.cgroups.child(bundle.stem).folders.values())


@pytest.mark.parametrize("folder_name", ["short", "long" * 40], ids=["short path", "long path"])
def test_a_stopped_sandbox_leaves_nothing(host: Host, tmp_path: Path, folder_name: str) -> None:
    folder = tmp_path / folder_name

    async def live() -> None:
        process = await SandboxProcess.start(host, folder, "demo", KEY, Limits())
        made = cgroups_of(host, folder)
        try:
            assert await shell(process.address, "whoami; dmesg | grep -o -m1 gVisor") == "sandbox\ngVisor\n"
            assert processes_of(folder)
            assert mounts_in(folder) == []
            assert all(map(Path.exists, made))
        finally:
            await asyncio.gather(process.stop(), process.stop())
        assert not any(map(Path.exists, made))

    asyncio.run(live())
    assert not processes_of(folder)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("reached", ["config.json", "pid"])
def test_a_cancelled_start_leaves_nothing(host: Host, tmp_path: Path, reached: str) -> None:
    async def cancel() -> None:
        starting = asyncio.create_task(SandboxProcess.start(host, tmp_path, "demo", KEY, Limits()))
        while not (list(tmp_path.glob(f"*/{reached}")) or starting.done()):
            await asyncio.sleep(0)
        starting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await starting

    asyncio.run(cancel())
    wait_until(lambda: not processes_of(tmp_path), "runsc to end")
    assert not list(tmp_path.iterdir())


def test_a_sandbox_leaves_no_process_for_init_to_reap(host: Host, tmp_path: Path) -> None:
    """In a container, process 1 may never reap. Here the gateway adopts the orphans in its place."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ADOPTING_GATEWAY, tmp_path], **pipes) as process:
        assert process.stdout
        assert process.stdout.readline()
        assert descendants_of(process.pid) == set()


def test_a_failed_start_gives_the_reason(host: Host, tmp_path: Path) -> None:
    broken = replace(host, runsc=replace(host.runsc, platform="abacus"))
    with pytest.raises(SetupError, match=r'(?s)"demo".*abacus'):
        asyncio.run(SandboxProcess.start(broken, tmp_path, "demo", KEY, Limits()))
    assert not list(tmp_path.iterdir())


def test_a_sandbox_that_ends_says_why(host: Host, tmp_path: Path) -> None:
    killable = host.with_killable_first_process()

    async def reason(code: str) -> str:
        process = await SandboxProcess.start(killable, tmp_path, "demo", KEY, Limits(memory="32Mi"))
        try:
            with pytest.raises(ConnectionError):
                await shell(process.address, code)
            return (await process.wait())[0]
        finally:
            await process.stop()

    assert asyncio.run(reason("kill -KILL 1; sleep 60")) == "Exited"
    # With the guest stopped, only the cgroup stands in the way.
    hog = "kill -STOP 1; python3 -c 'b\"x\" * 2**29'; kill -KILL 1"
    assert asyncio.run(reason(hog)) == ("Exited" if "memory" in host.unenforced_limits else "OutOfMemory")


def test_a_sandbox_is_out_of_reach_of_the_gateways_ctrl_c(host: Host, tmp_path: Path) -> None:
    with gateway(tmp_path) as pid:
        sessions = {os.getsid(int(process.name)) for process in processes_of(tmp_path)}
        assert sessions
        assert os.getsid(pid) not in sessions


def test_a_start_removes_what_is_half_built_or_long_unused_and_nothing_that_is_in_use(
    host: Host, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    home = tmp_path / "home"
    gone = ["runtimes/python-old", "guests/old", "runtimes/partial", "guests/partial", "bin/partial", "trials/bundle"]
    gone += ["gvisor/20260914.0", "gvisor/partial"]
    kept = ["runtimes/python-recent", "runtimes/python-held", f"runtimes/{Runtime('browser').root.name}"]
    for name in gone + kept:
        (home / name / "usr").mkdir(parents=True)
    (home / "runtimes" / host.runtime.name).symlink_to(host.runtime)
    # A sandbox of a release that takes no locks.
    mounted = shutil.copytree(host.guest, home / "guests/mounted")
    assert mark_in_use(home / "runtimes/python-held")
    for folder in {*home.glob("*/*")} - {home / "runtimes/python-recent"}:
        os.utime(folder, (0, 0), follow_symlinks=False)
    monkeypatch.setenv("SANDLOT_HOME", str(home))

    async def start_beside_a_sandbox() -> None:
        process = await SandboxProcess.start(replace(host, guest=mounted), tmp_path / "run", "demo", KEY, Limits())
        try:
            prepare_host()
        finally:
            await process.stop()

    asyncio.run(start_beside_a_sandbox())
    assert [name for name in gone + kept if (home / name).exists()] == kept
    assert mounted.exists()
    (home / "runtimes/partial").mkdir()
    with locked("runtimes"):
        prepare_host()
    assert (home / "runtimes/partial").exists()
    assert not mounted.exists()


def test_no_runtime_no_apt_and_no_base_image_gives_advice(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDLOT_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    # Nothing listens at the address of the tests' gVisor mirror.
    closed = os.environ["SANDLOT_GVISOR_MIRROR"].removeprefix("http://")
    monkeypatch.setattr(base_image, "_DEFAULT", f"{closed}/debian")
    with pytest.raises(SetupError, match=f"(?s)base image {closed}/debian. Set SANDLOT_BASE_IMAGE"):
        prepare_host()


def test_other_isolation_is_refused_by_name(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDLOT_ISOLATION", "bubblewrap")
    with pytest.raises(SetupError, match="SANDLOT_ISOLATION=bubblewrap"):
        prepare_host()


def test_a_run_in_namespaces_can_end_itself_where_process_1_is_protected(host: Host, tmp_path: Path) -> None:
    """A cluster's nodes may have that flag. The local fleet leaves it out for shared sandboxes."""
    spec = spec_of(Work(python="import os\nfor n in range(5000): print(n)\nos.abort()"))

    async def run() -> tuple[bytes, Outcome]:
        process = await SandboxProcess.start(host, tmp_path, "demo", KEY, Limits(), is_shared=True)
        try:
            guest, output = Guest(process.address, KEY), b""
            grant = Grant(turn=(await guest.ask(TakeTurn())).number, key="a", attempt=0, index=0)
            async with guest.operation(FollowRun(id="a", live=False, start=spec, grant=grant)) as (channel, _):
                while (frame := await channel.receive())[0] is Frame.STDOUT:
                    output += frame[1][OFFSET.size :]
                return output, parse_message(Outcome, *frame)
        finally:
            await process.stop()

    output, outcome = asyncio.run(run())
    assert (len(output.split()), outcome.exit) == (5000, 128 + signal.SIGABRT)
