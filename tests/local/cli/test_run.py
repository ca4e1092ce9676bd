"""`sandlot run` behaves like `python`, so where it can, a test compares the two."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE

import pytest

from sandlot import Sandbox
from support.fixtures.gateway import SANDLOT
from support.waiting import wait_until


@pytest.fixture
def run(local_gateway, tmp_path):
    def run(*args, stdin=b""):
        command = [SANDLOT, "run", *args]
        return subprocess.run(command, env=local_gateway.env, input=stdin, capture_output=True, cwd=tmp_path)

    return run


@pytest.fixture
def like_python(run, tmp_path):
    def like_python(*args, stdin=b""):
        theirs = subprocess.run([sys.executable, "-X", "utf8", *args], input=stdin, capture_output=True, cwd=tmp_path)
        ours = run(*args, stdin=stdin)
        assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout), ours.stderr
        return ours

    return like_python


@contextmanager
def started(gateway, code, stdin=PIPE, before=(), after=()):
    """A run whose code has printed its first line. At the end, its sandbox must be gone."""
    earlier = gateway.names()
    with subprocess.Popen(
        [SANDLOT, "run", *before, "-c", f"import sys, time\n{code}", *after],
        env=gateway.env,
        stdin=stdin,
        stdout=PIPE,
        stderr=PIPE,
        # A shell's background job, which CI may be, inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()
    assert gateway.names() <= earlier


def test_it_runs_on_both_fleets_with_exact_bytes(gateway):
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); print('e', file=sys.stderr); sys.exit(3)"
    data = os.urandom(2**20) * 12
    done = subprocess.run([SANDLOT, "run", "-c", code], env=gateway.env, input=data, capture_output=True)
    assert (done.returncode, done.stderr, done.stdout == data) == (3, b"e\n", True)


def test_arguments_reach_the_code(like_python, tmp_path):
    code = "import sys; print(sys.argv, __name__)"
    (tmp_path / "script.py").write_text(code)
    like_python("-c", code, "a b", "-c", "--help", "")
    like_python("script.py", "-v", "--name=é")
    like_python("-", "x", stdin=code.encode())


def test_sandlots_options_may_follow_the_file_until_a_double_dash(run, tmp_path):
    (tmp_path / "script.py").write_text("import sys; print('hi'); result = [a + 1, sys.argv[1:]]")
    done = run("script.py", "x", "--input", '{"a": 1}', "--json", "--", "--timeout", "0")
    result = json.loads(done.stdout)
    assert (result["result"], result["stdout"], result["exitCode"]) == ([2, ["x", "--timeout", "0"]], "hi\n", 0)


def test_the_options_of_create_come_before_the_code(local_gateway):
    options = [
        "--name",
        "run-with-options",
        "-t",
        "python",
        "-e",
        "A=b",
        "--memory",
        "256m",
        "--cpu=0.5",
        "--ttl",
        "2h",
    ]
    options += ["--packages", "--allow", "example.com", "--timeout", "5 min"]
    code = "import os; print('ready'); sys.stdin.read(); print(os.environ['A'], sys.argv[1:])"
    with started(local_gateway, code, before=options, after=["--memory", "1g"]) as process:
        info = Sandbox.connect("run-with-options", **local_gateway.access).info
        assert process.communicate()[0] == b"b ['--memory', '1g']\n"
    assert (info.resources["memory"], info.resources["cpu"], info.ttl_seconds) == ("256Mi", "0.5", 7200)
    assert info.network.to_json() == {"allow": ["example.com"], "packages": True}


@pytest.mark.parametrize(
    "source",
    [
        "\ufeffprint('é')\n".encode(),
        "print('''é\r\nb''', \\\r\n  1)\r\n".encode(),
        "#!/usr/bin/env python\r\n# -*- coding: cp1252 -*-\r\nprint('é€')".encode("cp1252"),
        b"",
    ],
    ids=["bom", "crlf", "coding", "empty"],
)
def test_a_source_file_is_read_as_python_reads_it(like_python, tmp_path, source):
    (tmp_path / "script.py").write_bytes(source)
    assert like_python("script.py").returncode == 0


@pytest.mark.parametrize(
    "source", [b"\n\n\nprint('\xe9')", b"# coding: nonesuch\n", "print(1)".encode("utf-16")], ids=ascii
)
def test_a_file_that_python_cannot_decode_is_a_syntax_error(like_python, tmp_path, source):
    (tmp_path / "script.py").write_bytes(source)
    assert b"script.py: SyntaxError" in like_python("script.py").stderr


def test_a_missing_file_is_status_2(like_python):
    assert b"absent.py" in like_python("absent.py").stderr


def test_a_traceback_names_the_file_and_nothing_of_sandlot(like_python, tmp_path):
    (tmp_path / "script.py").write_text("x = 1\nraise KeyError(x)\n")
    assert like_python("script.py").stderr.decode().splitlines() == [
        "Traceback (most recent call last):",
        '  File "script.py", line 2, in <module>',
        "    raise KeyError(x)",
        "KeyError: 1",
    ]


def test_result_is_an_ordinary_variable_and_stdin_need_not_be_read(like_python):
    assert like_python("-c", "result = {1}; print(result)", stdin=bytes(2**22)).stderr == b""


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["-c", "while True: pass", "--timeout", "0.5"], 124, b"sandlot: Timeout"),
        (["-c", "held = []\nwhile True: held.append(b'x' * 2**20)"], 137, b"sandlot: OutOfMemory"),
    ],
    ids=["timeout", "memory"],
)
def test_a_limit_is_named_on_stderr(run, args, status, cause):
    done = run(*args)
    assert (done.returncode, done.stdout) == (status, b"")
    assert done.stderr.startswith(cause)


def test_the_process_limit_is_named_after_the_traceback_that_it_caused(run):
    done = run("-c", "import subprocess\nwhile True: subprocess.Popen(['sleep', '300'])")
    assert b"Traceback" in done.stderr
    assert b"reached its process limit" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("args", "status", "named"),
    [
        (["--json"], 2, b"FILE"),
        (["-c"], 2, b"-c"),
        (["--colour", "-c", "1"], 2, b"--colour"),
        (["-c", "1", "--input", "{a: 1}"], 2, b"--input"),
        (["-c", "1", "--input", "[1]"], 2, b"object"),
        (["-c", "1", "--timeout", "0"], 2, b"--timeout"),
        (["-c", "1", "--input", '{"a-b": 1}'], 125, b"a-b"),
    ],
)
def test_a_bad_command_line_is_named(run, args, status, named):
    done = run(*args)
    assert (done.returncode, done.stdout) == (status, b"")
    assert named in done.stderr
    assert b"Traceback" not in done.stderr


def test_a_wrong_key_is_one_line_and_status_125(local_gateway):
    env = {**local_gateway.env, "SANDLOT_API_KEY": "wrong"}
    done = subprocess.run([SANDLOT, "run", "-c", "1"], env=env, input="", capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (125, 1)
    assert "key" in done.stderr


def test_it_talks_to_a_terminal_and_ends_without_waiting_for_it(local_gateway):
    keyboard, terminal = pty.openpty()
    code = "print('ready'); print(input().upper())"
    with open(keyboard, "wb", 0) as keys, open(terminal) as stdin, started(local_gateway, code, stdin) as process:
        keys.write(b"hello\n")
        assert (process.stdout.read(), process.wait()) == (b"HELLO\n", 0)


def test_ctrl_c_raises_keyboard_interrupt_in_the_code(local_gateway):
    code = "try:\n    print('ready'); time.sleep(300)\nfinally:\n    print('tidied')"
    with started(local_gateway, code) as process:
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"tidied\n", -signal.SIGINT)
        assert process.stderr.read().endswith(b"KeyboardInterrupt\n")


def test_a_second_ctrl_c_stops_code_that_ignores_the_first(local_gateway):
    code = "import signal; signal.signal(2, lambda *_: print('no')); print('ready'); time.sleep(300)"
    with started(local_gateway, code) as process:
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == b"no\n"
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT


def test_sigterm_cleans_up_even_when_no_one_reads_the_output(local_gateway):
    with started(local_gateway, "print('ready')\nwhile True: print('x' * 2**20)") as process:
        wait_until(lambda: process.stdout.peek(1), "more output")
        process.terminate()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGTERM, b"")


def test_a_closed_stdout_ends_it_quietly(local_gateway):
    with started(local_gateway, "while True: print('ready')") as process:
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (-signal.SIGPIPE, b"")
