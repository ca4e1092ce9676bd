"""Setting up a machine for the local fleet, and the life of one runsc process on it."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

import sandlot_guest
from sandlot.errors import SetupError
from sandlot.models.sandboxes import Limits
from sandlot_guest.client import Guest
from sandlot_guest.wire import OFFSET, Frame
from sandlot_operator.machines.local import cgroups
from sandlot_operator.machines.local.host import Host, prepare_host
from sandlot_operator.machines.local.process import SandboxProcess, sweep
from support.waiting import wait_until

KEY = "a key for tests"
NOBODY = 65534
GATEWAY = f"""
import asyncio, concurrent.futures.thread, json, os, pathlib, sys
from sandlot.models.sandboxes import Limits
from sandlot_operator.machines.local.host import prepare_host
from sandlot_operator.machines.local.process import SandboxProcess

limits = Limits()
if user := int(sys.argv[2]):  # After the imports, since this Python may lie where only root can read.
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)

async def main():
    host = prepare_host()
    process = await SandboxProcess.start(host, pathlib.Path(sys.argv[1]), "demo", {KEY!r}, limits)
    address = process.address.replace("/proc/self", str(pathlib.Path("/proc/self").resolve()))
    print(json.dumps([address, host.unenforced_limits]), flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await process.stop()

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def host(sandlot_home: Path) -> Host:
    return prepare_host()


@pytest.fixture
def other_home(host: Host, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A SANDLOT_HOME with a runtime and no runsc."""
    home = tmp_path / "home"
    home.mkdir()
    (home / "runtimes").symlink_to(host.runtime.parent)
    monkeypatch.setenv("SANDLOT_HOME", str(home))
    return home


async def shell(address: str, script: str) -> str:
    start = {"shell": script, "stdin": "", "keepStdinOpen": False, "timeout": 60, "outputLimit": 10_000}
    request = {"op": "run", "id": os.urandom(8).hex(), "fingerprint": "", "live": False, "start": start}
    printed = b""
    async with Guest(address, KEY).operation(request) as (channel, _):
        while (frame := await channel.receive())[0] is not Frame.MESSAGE:
            printed += frame[1][OFFSET.size :]
    return printed.decode()


@contextmanager
def gateway(folder: Path, user: int = 0, **options: Any) -> Iterator[tuple[int, str, list[str]]]:
    """Another process that holds one sandbox: its pid, the guest's address, and the limits that it cannot hold."""
    command = [sys.executable, "-c", GATEWAY, str(folder), str(user)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        assert process.stdout
        address, unenforced = json.loads(process.stdout.readline())
        yield process.pid, address, unenforced


def processes_of(folder: Path) -> list[Path]:
    found = []
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if b"--root=" + bytes(folder) in command.read_bytes():
                found.append(command.parent)
    return found


def cgroups_of(host: Host, folder: Path) -> list[Path]:
    (bundle,) = folder.glob("*.bundle")
    return list(host.cgroups.child(bundle.stem).folders.values())


def script(path: Path, body: str) -> Path:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("folder_name", ["short", "long" * 40], ids=["short path", "long path"])
def test_a_stopped_sandbox_leaves_nothing(host: Host, tmp_path: Path, folder_name: str) -> None:
    folder = tmp_path / folder_name

    async def live() -> None:
        process = await SandboxProcess.start(host, folder, "demo", KEY, Limits())
        made = cgroups_of(host, folder)
        try:
            assert await shell(process.address, "whoami; dmesg | grep -o -m1 gVisor") == "sandbox\ngVisor\n"
            assert processes_of(folder)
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


def test_a_failed_start_gives_the_reason(host: Host, tmp_path: Path) -> None:
    broken = replace(host, runsc=replace(host.runsc, platform="abacus"))
    with pytest.raises(SetupError, match=r'(?s)"demo".*abacus'):
        asyncio.run(SandboxProcess.start(broken, tmp_path, "demo", KEY, Limits()))
    assert not list(tmp_path.iterdir())


def test_a_sandbox_that_ends_says_why(host: Host, tmp_path: Path) -> None:
    async def reason(code: str) -> str:
        process = await SandboxProcess.start(host, tmp_path, "demo", KEY, Limits(memory="32Mi"))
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


def test_a_sandbox_dies_with_its_gateway_and_the_rest_is_swept(host: Host, tmp_path: Path) -> None:
    (tmp_path / "other").touch()
    with gateway(tmp_path) as (pid, _, _):
        assert processes_of(tmp_path)
        made = cgroups_of(host, tmp_path)
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not processes_of(tmp_path), "the sandbox to end")
    sweep(host, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["other"]
    assert not any(map(Path.exists, made))


def test_a_sandbox_is_out_of_reach_of_the_gateways_ctrl_c(host: Host, tmp_path: Path) -> None:
    with gateway(tmp_path) as (pid, _, _):
        sessions = {os.getsid(int(process.name)) for process in processes_of(tmp_path)}
        assert sessions
        assert os.getsid(pid) not in sessions


def test_a_user_who_is_not_root_gets_a_sandbox(host: Host) -> None:
    # Neither pytest's folders nor the checkout need be open to another user, so that user gets copies.
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        user = 0 if os.geteuid() else NOBODY
        shutil.copytree(Path(sandlot_guest.__file__).parent, top / "sandlot_guest")
        home = top / "home"
        shutil.copytree(host.runtime, home / "runtimes" / host.runtime.name, symlinks=True)
        (home / "bin").mkdir()
        shutil.copy(host.runsc.path, home / "bin/runsc")
        if user:
            subprocess.run(["chown", "-hR", f"{user}:{user}", top], check=True)
        env = {"PATH": os.defpath, "SANDLOT_HOME": str(home), "PYTHONPATH": name}
        with gateway(home / "run", user, env=env, cwd=top) as (pid, address, unenforced):
            assert asyncio.run(shell(address, "whoami; echo kept >f; cat f")) == "sandbox\nkept\n"
            assert unenforced == (["cpu", "memory"] if user else host.unenforced_limits)
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not processes_of(home), "the sandbox to end")
        sweep(host, home / "run")


@pytest.mark.parametrize("body", ["echo no such flag >&2; exit 2", "exit 0"])
def test_a_broken_runsc_on_path_is_passed_over(
    host: Host, other_home: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, body: str
) -> None:
    (other_home / "bin").mkdir()
    (other_home / "bin/runsc").symlink_to(host.runsc.path)
    script(tmp_path / "runsc", body)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert prepare_host().runsc.path == other_home / "bin/runsc"


def test_a_working_runsc_on_path_is_tried_once_and_used(
    host: Host, other_home: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    calls = tmp_path / "calls"
    wrapper = script(tmp_path / "runsc", f'echo >>"{calls}"; exec "{host.runsc.path}" "$@"')
    monkeypatch.setenv("PATH", str(tmp_path))
    assert prepare_host().runsc.path == wrapper
    calls.unlink()
    assert prepare_host().runsc.path == wrapper
    assert not calls.exists()


def test_no_runsc_and_no_apt_gives_advice(other_home: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"Install a recent gVisor .* put runsc on PATH"):
        prepare_host()


def test_no_runtime_and_no_apt_gives_advice(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDLOT_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="Use Debian or Ubuntu"):
        prepare_host()


def test_other_isolation_is_refused_by_name(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDLOT_ISOLATION", "bubblewrap")
    with pytest.raises(SetupError, match="SANDLOT_ISOLATION=bubblewrap"):
        prepare_host()


def test_cgroup_v2_limits_go_under_the_nearest_cgroup_that_offers_them(tmp_path: Path) -> None:
    """Plain files stand in for the kernel's, since a machine has only one version."""
    for name, offered in {".": "cpu memory", "slice": "cpu memory pids", "slice/own": "", "slice/box": ""}.items():
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "cgroup.controllers").touch()
        (tmp_path / name / "cgroup.procs").touch()
        (tmp_path / name / "cgroup.subtree_control").write_text(offered)
    group = cgroups.parents_in_v2(tmp_path / "slice/own").child("box")
    group.create(cores=0.5, memory=1024)
    box = tmp_path / "slice/box"
    assert group.entrances() == [box / "cgroup.procs"]
    assert [(box / name).read_text() for name in ("cpu.max", "memory.max")] == ["50000 100000", "1024"]
    assert not group.ran_out_of_memory()
    (box / "memory.events").write_text("oom 1\noom_kill 1\n")
    assert group.ran_out_of_memory()
