"""The local fleet works on Debian's runsc, which it takes when it can get no other."""

import os
import subprocess

import e2b
import pytest

from sandlot import Sandbox
from support.batches import in_one_sandbox
from support.e2b_terminals import Screen
from support.fixtures.e2b import e2b_options
from support.fixtures.gateway import SANDLOT, serve
from support.host_processes import processes_of
from support.images import image, standard_layer
from support.neighbours import ESCAPE, LITTER, SPY
from support.processes import is_running
from support.terminals import expect, interrupted_behind_typed_lines
from support.usage import assert_usage_follows_the_work
from support.waiting import wait_until
from support.watching import assert_shows_each_kind_of_change


@pytest.fixture(scope="module")
def gateway(sandlot_home, tmp_path_factory):
    folder = tmp_path_factory.mktemp("debian")
    # This hides the current runsc, and `sandlot_home` has closed the way to upstream's.
    (folder / "runsc").write_text("#!/bin/sh\nexit 1\n")
    (folder / "runsc").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        with serve(folder) as gateway:
            patch.undo()
            yield gateway
    assert processes_of(folder) == []


@pytest.fixture(scope="module")
def box(gateway):
    with gateway.create() as sandbox:
        yield sandbox


def test_doctor_finds_that_the_limits_hold_and_warns_of_its_age(gateway):
    done = subprocess.run([SANDLOT, "doctor"], env=gateway.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "warn  gvisor     version 0.0~20240729.0, on the ptrace platform" in done.stdout
    assert "current runsc on PATH" in done.stdout


def test_python_and_commands_share_files(box):
    assert box.python("import numpy\nopen('n', 'w').write(str(numpy.arange(4).sum()))").ok
    assert box.exec("cat n; whoami").stdout == "6sandbox\n"
    assert box.files.read("n") == b"6"


@pytest.mark.parametrize("root", [False, True])
def test_runs_in_namespaces_are_apart(gateway, root):
    litter, spy, escape, shell = in_one_sandbox(gateway, LITTER, SPY, ESCAPE, {"shell": "echo >/dev/null"}, root=root)
    assert (litter.status, spy.result, escape.result, shell.status) == ("ok", [], [], "ok"), (litter, spy, shell)


def test_a_timeout_ends_grandchildren(box):
    assert box.exec("sh -c 'setsid sleep 3020 & wait' & wait", timeout=1).status == "timeout"
    assert box.exec("pgrep -f '^sleep 3020'").exit_code == 1


@pytest.mark.parametrize(("root", "folder"), [(False, "/workspace"), (True, "/opt")])
def test_a_watch_shows_each_kind_of_change(gateway, root, folder):
    with gateway.create(root=root) as box:
        assert_shows_each_kind_of_change(box, folder)


def test_a_connection_by_name_goes_to_the_proxy_and_not_to_the_sandboxs_own_server(gateway):
    code = """
import socket
own = socket.create_server(("", 80))
(found,) = socket.getaddrinfo("a.test", 80, socket.AF_INET, socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)
socket.create_connection(found[4], 30).recv(1)
"""
    with gateway.create(network={"allow": ["a.test:81"]}) as box:
        error = box.python(code).error
    assert error.type == "ConnectionResetError"
    assert "may not reach a.test." in error.message


def test_files_outlast_a_pause(gateway):
    with gateway.create() as box:
        box.files.write("kept", "yes")
        box.pause()
        assert Sandbox.connect(box.name, **gateway.access).exec("cat kept").stdout == "yes"


def test_a_build_starts_in_the_root_folder_and_its_changes_outlast_a_pause(gateway, registry, tmp_path):
    base = registry.push("no-workdir:1", image(standard_layer("busybox")))
    (tmp_path / "Dockerfile").write_text(f"FROM {base}\nRUN pwd > began && chown 7 began && rm app/hello.txt\n")
    done = subprocess.run([SANDLOT, "build", "--name", "built", tmp_path], env=gateway.env, capture_output=True)
    assert done.returncode == 0, done.stderr

    with gateway.create(snapshot="built") as box:
        box.pause()
        assert box.exec("cat /began; stat -c %u /began; ls /app").stdout == "/\n7\n"


def test_a_user_has_a_home_and_with_root_has_sudo(gateway):
    with gateway.create(user="user") as box:
        assert box.exec("touch a /workspace/b; pwd -P; ls /workspace").stdout == "/home/user\nb\n"
        with box.fork(root=True) as twin:
            script = "whoami; pwd -P; ls; echo piped | sudo tee /etc/a; sudo -u nobody sudo id || echo refused"
            assert twin.python(f"import os; os.system({script!r})").stdout == "user\n/home/user\na\npiped\nrefused\n"
            assert twin.exec("sudo setsid -w sleep 3022", timeout=2).status == "timeout"
            wait_until(lambda: not is_running(twin, "^sleep 3022"), "root's process to end")


def test_closing_a_terminal_with_jobs_does_not_freeze_the_sandbox(box):
    for _ in range(3):
        with box.terminal() as terminal:
            terminal.write("sleep 3021 & sleep 3021 & sh -c 'echo job$((1+1)); exec sleep 3021'\n")
            expect(terminal, "job2")
        wait_until(lambda: not is_running(box, "sleep 3021"), "the jobs to end")


def test_e2bs_commands_run_and_killing_its_terminals_does_not_freeze_the_sandbox(gateway):
    with e2b.Sandbox.create(**e2b_options(gateway)) as box:
        assert box.commands.run("setsid whoami").stdout == "user\n"
        for _ in range(3):
            screen = Screen(box, box.pty.create(e2b.PtySize(rows=24, cols=80)))
            screen.type("sleep 3022 & sleep 3022 & sh -c 'echo job$((1+1)); exec sleep 3022'\n", "job2")
            assert box.pty.kill(screen.handle.pid)
            wait_until(lambda: not box.commands.run("pgrep -f '^sleep 3022'; true").stdout, "the jobs to end")


def test_ctrl_c_overtakes_lines_typed_ahead(box):
    assert interrupted_behind_typed_lines(box, "\x03") == 130


def test_a_run_that_ends_its_sandbox_before_the_guest_has_said_a_word_is_lost(gateway):
    """A current gVisor would not let it kill the first process."""
    with gateway.create() as box:
        assert box.python("import os, time; os.kill(1, 9); time.sleep(60)").status == "lost"


def test_usage_counts_ended_processes_and_files(gateway):
    with gateway.create() as box:
        assert_usage_follows_the_work(box)
