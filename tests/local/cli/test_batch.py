"""`sandlot batch`, and `sandlot run` in namespaces."""

import json
import signal
import subprocess
import time

import pytest

from support.fixtures.gateway import SANDLOT
from support.waiting import wait_until

BATCH = [SANDLOT, "batch", "--isolation", "namespace"]


@pytest.fixture
def run(local_gateway, tmp_path):
    def run(*command, stdin=b""):
        return subprocess.run(command, input=stdin, env=local_gateway.env, cwd=tmp_path, capture_output=True)

    return run


def records(data):
    return sorted(map(json.loads, data.splitlines()), key=lambda record: record["line"])


def test_a_bad_line_is_named_and_fails_alone(run):
    lines = [
        b'\xef\xbb\xbf{"id": "first", "python": "print(\'\xc3\xa9\')"}',
        b"",
        b"{python}",
        b'{"python": "\xe9"}',
        b'"print(1)"',
        b'{"id": 7, "pyton": "1"}',
        b'{"shell": "exit 3"}',
    ]
    done = run(*BATCH, "-", stdin=b"\r\n".join(lines))
    found = [(each["line"], each.get("id"), each["result"]["exitCode"]) for each in records(done.stdout)]
    assert found == [(1, "first", 0), (3, None, None), (4, None, None), (5, None, None), (6, 7, None), (7, None, 3)]
    assert records(done.stdout)[0]["result"]["stdout"] == "é\n"
    for said in (
        "line 3: The line is not JSON",
        "line 4: The line is not UTF-8",
        "line 5: Each line must be one JSON object",
        'line 6: pyton: unknown field (did you mean "python"?)',
        "6 results: 5 error, 1 ok.",
    ):
        assert said in done.stderr.decode()
    assert done.returncode == 1


def test_an_interrupted_batch_continues_from_its_output(local_gateway, run, tmp_path):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    program = "import time; result = time.time(); time.sleep(0.1)"
    source.write_text("".join(json.dumps({"id": n, "python": program}) + "\n" for n in range(1, 25)))
    output.touch()
    command = [*BATCH, "-j", "2", source, "-o", output]

    def interrupt(number):
        before = output.read_bytes().count(b"\n")
        with subprocess.Popen(command, env=local_gateway.env, stderr=subprocess.PIPE) as batch:
            wait_until(lambda: output.read_bytes().count(b"\n") > before, "a result")
            at_signal = output.read_bytes().count(b"\n")
            batch.send_signal(number)
            assert batch.wait() == -number
            return at_signal, batch.stderr.read()

    at_signal, said = interrupt(signal.SIGINT)
    assert at_signal < len(records(output.read_bytes())) < 16  # Those in progress, but not the rest of a request.
    assert b"Run it again to continue" in said
    interrupt(signal.SIGKILL)
    kept, resumed = output.read_bytes(), time.time()
    output.write_bytes(cut := kept + b'{"line":24,"id":24,"dig')

    edited = source.read_bytes().replace(b"0.1", b"0.2")
    for arguments, stdin, why in [
        (["-", "-o", output], edited, b"line 1 of the input is not the one"),
        (["-", "-o", output], b"", b"lines that the input lacks"),
        ([output, "-o", source], b"", b"its line 1 is not a result"),
    ]:
        refused = run(*BATCH, *arguments, stdin=stdin)
        assert (refused.returncode, why in refused.stderr, output.read_bytes()) == (125, True, cut)

    assert run(*command).returncode == 0
    assert output.read_bytes().startswith(kept)
    assert [each["id"] for each in records(output.read_bytes())] == list(range(1, 25))
    assert sum(each["result"]["result"] < resumed for each in records(output.read_bytes())) == kept.count(b"\n") < 24


def test_run_in_namespaces_has_input_arguments_and_an_exit_status(run):
    code = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit(sys.argv[1])"
    done = run(SANDLOT, "run", "--isolation", "namespace", "-c", code, "why", stdin=b"\xff\n")
    assert (done.returncode, done.stdout, done.stderr) == (1, b"\xff\n", b"why\n")
