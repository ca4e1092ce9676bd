"""Standard input of any size reaches a run once, as fast as the run reads it."""

import hashlib
import io
import os
import subprocess

import pytest

from sandlot import GatewayError, Sandbox
from support.fixtures.gateway import SANDLOT
from support.mocks.flaky_proxy import flaky_proxy
from support.replies import problem
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

# Past what fits in a request. Its pieces differ, so one that is out of place changes the hash.
DATA = os.urandom(25 * 2**20 + 1)
HASH = hashlib.sha256(DATA).hexdigest()
HASHING = "import hashlib, sys; result = hashlib.file_digest(sys.stdin.buffer, 'sha256').hexdigest()"


def is_running(box, command):
    return box.exec(["pgrep", "-fx", command]).ok


def test_a_small_sandbox_counts_input_that_no_request_could_hold(gateway):
    with gateway.create(resources={"memory": "64Mi", "disk": "8Mi"}) as small:
        assert small.exec("wc -c", stdin=bytes(48 << 20), timeout=120).stdout == "50331648\n"


@pytest.mark.thorough
def test_python_and_background_processes_get_it_whole(fresh_box):
    box = fresh_box
    assert box.python(HASHING, stdin=DATA).result == HASH
    assert box.python(HASHING, stdin=DATA, session="s").result == HASH
    assert box.start("sha256sum", stdin=DATA).wait().stdout.split()[0] == HASH


def test_in_a_session_it_is_that_calls_alone(box):
    def cell(code, stdin=None):
        return box.python(f"import sys; result = {code}", stdin=stdin, session="fed").result

    assert box.exec("wc -c", stdin=DATA[: 2**20], session="fed").stdout == f"{2**20}\n"
    assert cell("len(sys.stdin.buffer.read())", io.BytesIO(DATA[: 2**21])) == 2**21
    assert cell("len(sys.stdin.buffer.read(3))", DATA) == 3
    assert cell("sys.stdin.read()", io.BytesIO(b"short")) == "short"
    assert cell("sys.stdin.read()") == ""
    assert box.exec("find /tmp -type p -name '.sandlot-*'").stdout == ""
    box.end_session("fed")


def test_a_file_is_read_only_as_fast_as_the_run_reads(box):
    file = io.BytesIO(DATA)
    assert box.exec("sleep 300", stdin=file, timeout=1).status == "timeout"
    assert 0 < file.tell() < len(DATA) / 2


def test_short_reads_arrive_in_order(box):
    class Trickle(io.BytesIO):
        def read1(self, _):
            return super().read1(7)

    assert box.exec("sha256sum", stdin=Trickle(DATA[:700])).stdout[:64] == hashlib.sha256(DATA[:700]).hexdigest()


def test_input_from_a_pipe_arrives_as_it_is_written(box):
    reader, writer = os.pipe()
    with open(reader, "rb") as stdin, open(writer, "wb", 0) as keys:
        keys.write(b"first\n")
        assert box.exec("head -n 1", stdin=stdin).stdout == "first\n"


@pytest.mark.parametrize("script", ["echo done", "exec <&-; sleep 0.5; echo done", "head -c 2M >/dev/null; echo done"])
def test_a_run_need_not_read_it(box, script):
    result = box.exec(script, stdin=DATA)
    assert (result.status, result.stdout) == ("ok", "done\n")


def test_start_returns_though_the_process_does_not_read_yet(box):
    process = box.start("until rm go 2>/dev/null; do sleep 0.05; done; sha256sum", stdin=DATA)
    box.files.write("go", "")
    assert process.wait().stdout.split()[0] == HASH


@pytest.mark.parametrize("method", ["exec", "start"])
def test_after_a_lost_piece_the_run_is_stopped_and_never_sees_an_end(gateway, box, method):
    script = f"echo began >>lost-{method}; cat - /dev/null >/dev/null; echo ended >>lost-{method}"
    with flaky_proxy(gateway.url, "502", "/stdin") as proxy, pytest.raises(GatewayError, match="may have been lost"):
        getattr(Sandbox.connect(box.name, url=proxy.url, api_key=gateway.api_key), method)(script, stdin=DATA)
    wait_until(lambda: not is_running(box, "cat - /dev/null"), "the run to stop")
    assert box.files.read_text(f"lost-{method}") == "began\n"


def test_a_lost_reply_neither_runs_it_again_nor_repeats_its_input(gateway, box):
    with flaky_proxy(gateway.url, "cut") as proxy:
        far = Sandbox.connect(box.name, url=proxy.url, api_key=gateway.api_key)
        assert far.exec("echo began; wc -c", stdin=bytes(2**22)).stdout == f"began\n{2**22}\n"
    assert proxy.spoiled


def test_a_file_that_cannot_be_read_stops_the_run(box):
    class Failing(io.RawIOBase):
        def read(self, size):
            raise OSError("bad disk")

    with pytest.raises(OSError, match="bad disk"):
        box.exec("sleep 3011", stdin=Failing())
    wait_until(lambda: not is_running(box, "sleep 3011"), "the run to stop")


def test_the_route_waits_as_long_as_it_is_asked_to(gateway, box):
    process = box.start("sleep 300")
    route = f"/sandboxes/{box.name}/runs/{process.id}/stdin"
    assert "did not read" in problem(gateway.http.post(route, params={"wait": 0.2}, content=bytes(2**22)), 409)
    process.kill()


@pytest.mark.thorough
def test_the_command_line_waits_for_a_program_that_reads_after_a_minute(gateway, box):
    command = [SANDLOT, "exec", box.name, "--timeout", "100", "sleep 75; sha256sum"]
    done = subprocess.run(command, env=gateway.env, input=DATA, capture_output=True)
    assert (done.returncode, done.stdout[:64].decode()) == (0, HASH)
