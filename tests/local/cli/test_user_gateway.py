"""With no SANDLOT_URL, the SDK starts one gateway for the user."""

import stat
import subprocess
import sys

import pytest

from sandlot import Sandbox, SetupError
from support.fixtures.gateway import SANDLOT
from support.fixtures.home import stop_user_gateway, user_gateway_pid
from support.paths import ROOT
from support.waiting import wait_until


def names():
    return {box.name for box in Sandbox.list()}


def test_it_starts_on_demand_once_on_a_private_socket(sandlot_home):
    stop_user_gateway(sandlot_home)
    command = [ROOT / "scripts/sandlot", "run", "-c", "print(6*7)"]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    racers = [subprocess.Popen(command, **options) for _ in range(3)]
    # Reaching the end of both pipes also shows that the gateway holds neither.
    outputs = [racer.communicate() for racer in racers]
    assert [stdout for stdout, _ in outputs] == [b"42\n"] * 3, outputs
    pid = user_gateway_pid(sandlot_home)
    assert pid
    assert names() == set()
    assert user_gateway_pid(sandlot_home) == pid
    for name in ("gateway.sock", "api-key"):
        assert stat.S_IMODE((sandlot_home / name).stat().st_mode) == 0o600


def test_a_sandbox_ends_with_its_process_unless_it_is_detached():
    code = """
from sandlot import Sandbox
Sandbox.create(name="detached", detach=True).files.write("kept", "x")
Sandbox.create(name="attached")
print(flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline()
        assert names() == {"attached", "detached"}
        owner.kill()
    wait_until(lambda: names() == {"detached"}, "the attached sandbox to end")
    box = Sandbox.connect("detached")
    assert box.files.read("kept") == b"x"
    box.delete()


@pytest.mark.thorough
def test_a_terminal_starts_it_again_for_a_paused_sandbox(sandlot_home):
    with Sandbox.create() as box:
        box.files.write("kept", "through a pause")
        box.pause()
        stop_user_gateway(sandlot_home)
        with box.terminal("cat kept") as terminal:
            assert b"".join(terminal) == b"through a pause"


def test_signals_that_its_starter_ignored_still_work_in_sandboxes(sandlot_home):
    stop_user_gateway(sandlot_home)
    code = "import signal; print(signal.SIG_IGN in map(signal.getsignal, (1, 2, 3)))"
    command = ["sh", "-c", 'trap "" HUP INT QUIT; exec "$@"', "sh", SANDLOT, "run", "-c", code]
    assert subprocess.check_output(command, stdin=subprocess.DEVNULL) == b"False\n"


def test_a_bad_setting_is_named_and_a_relative_path_starts_in_the_callers_folder(sandlot_home, tmp_path, monkeypatch):
    stop_user_gateway(sandlot_home)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SANDLOT_PROXY_CA", "ca.pem")
    with pytest.raises(SetupError, match=f"SANDLOT_PROXY_CA: cannot read {tmp_path}/ca.pem"):
        names()
    monkeypatch.delenv("SANDLOT_PROXY_CA")
    assert names() == set()
