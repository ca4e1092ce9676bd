"""The SDK and the client commands in a Python with no Unix-only parts, against a real gateway."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.paths import PROGRAMS

CLI = "from sandlot_cli.main import main; main()"
PROGRAM = """
import os
from os.path import join
from pathlib import Path

from sandlot import Sandbox, cua, pybox, sandboxed


@sandboxed
def where(path):
    return join(os.getcwd(), path)


assert where(Path("a", "b")) == "/workspace/a/b"
assert pybox.execute("result = a + 1", {"a": 1}) == 2
with Sandbox.create() as box:
    assert box.python("result = 6 * 7").result == 42
    Path("sent/sub").mkdir(parents=True)
    Path("sent/sub/file").write_bytes(b"a\\r\\n")
    box.files.upload("sent", "there")
    box.exec(r"cd there; ln -s sub link; for name in '..\\up' c:drive aux.c end. $'\\xff'; do echo x > $name; done")
    print(ascii(sorted(box.files.download("there", "back"))))
    assert Path("back/sub/file").read_bytes() == b"a\\r\\n"
"""


def on(system, code, *words):
    return [sys.executable, "-P", str(PROGRAMS / "other_system.py"), system, code, *words]


def run(argv, env, status=0, **options):
    done = subprocess.run(argv, env=env, capture_output=True, text=True, **{"input": "", **options})
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def box(local_gateway):
    with local_gateway.create() as sandbox:
        yield sandbox


def test_the_program_for_any_system_passes_here():
    assert "\nOK" in run([sys.executable, str(PROGRAMS / "sdk_on_any_system.py")], None).stderr


@pytest.mark.parametrize(
    ("system", "left_out"),
    [("win32", ["..\\up", "aux.c", "c:drive", "end.", "link", "\udcff"]), ("darwin", ["\udcff"])],
)
def test_the_sdk_works_and_leaves_out_names_that_the_system_cannot_hold(local_gateway, tmp_path, system, left_out):
    (tmp_path / "program.py").write_text(PROGRAM)
    argv = on(system, "import runpy; runpy.run_path('program.py', run_name='__main__')")
    assert run(argv, local_gateway.env, cwd=tmp_path).stdout == f"{left_out!a}\n"
    assert not set(left_out) & set(os.listdir(tmp_path / "back"))


def test_the_client_commands_work_on_windows(local_gateway, box, tmp_path):
    def sandlot(*words, **options):
        return run(on("win32", CLI, *words), local_gateway.env, cwd=tmp_path, **options).stdout

    assert sandlot("run", "-c", "print(input()); exit(3)", input="hello\n", status=3) == "hello\n"
    assert "on a terminal" in sandlot("shell", box.name, "-c", "test -t 0 && echo on a terminal > said; cat said")
    sandlot("cp", f"{box.name}:said", ".")
    assert (tmp_path / "said").read_text() == "on a terminal\n"


def test_ctrl_c_reaches_the_command_on_windows(local_gateway, box):
    argv = on("win32", CLI, "exec", box.name, "trap 'exit 7' INT; echo ready; while :; do sleep 0.1; done")
    with subprocess.Popen(argv, env=local_gateway.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as client:
        assert client.stdout.readline() == b"ready\n"
        client.send_signal(signal.SIGINT)
        assert client.wait() == 7


def test_mcp_is_served_on_windows(local_gateway):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(on("win32", CLI, "mcp"), env=local_gateway.env, text=True, **pipes) as server:
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["result"] == {}
        server.terminate()
        assert server.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize(("system", "command"), [("win32", "ls"), ("win32", "serve"), ("darwin", "create")])
def test_with_no_url_the_error_says_what_to_do(tmp_path, system, command):
    env = {**os.environ, "SANDLOT_URL": "", "SANDLOT_HOME": str(tmp_path / "home")}
    said = run(on(system, CLI, command), env, status=1).stderr
    assert all(words in said for words in ("needs Linux", "SANDLOT_URL", "container image")), said
    assert not (tmp_path / "home").exists()
