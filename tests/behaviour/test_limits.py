"""Code that passes a limit gets a Result that names the cause, and the next call works or says why not."""

import pytest

from sandlot import DiskFullError, SandboxGoneError
from support.processes import is_running
from support.replies import success
from support.waiting import wait_until

LIMITS = {"memory": "128Mi", "disk": "16Mi", "processes": 64}
HOG = "held = [b'x' * 2**20 for _ in range(512)]; import time; time.sleep(30)"


@pytest.fixture(scope="module")
def small(gateway):
    with gateway.create(resources=LIMITS) as box:
        yield box


@pytest.fixture
def few_processes(gateway):
    with gateway.create(resources={"processes": 32}) as box:
        yield box


def assert_works_or_says_why_not(box, cause):
    try:
        outcome = box.exec("echo alive").stdout
    except SandboxGoneError as error:
        outcome = str(error)
    assert outcome == "alive\n" or cause in outcome.lower()


def test_the_limits_are_reported(small):
    assert {name: small.info.resources[name] for name in LIMITS} == {name: str(LIMITS[name]) for name in LIMITS}


def test_an_endless_loop_times_out(box):
    result = box.python("import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nwhile True: pass", timeout=1)
    assert (result.status, result.exit_code, result.error.type, result.finished) == ("timeout", 124, "Timeout", False)
    assert box.python("result = 1").result == 1


def test_endless_output_is_cut_and_times_out(box):
    result = box.exec("yes & yes >&2", timeout=1, max_output_bytes=1000)
    assert (result.status, result.truncated, result.stdout, result.stderr) == (
        "timeout",
        True,
        "y\n" * 500,
        "y\n" * 500,
    )
    assert box.exec("echo alive").stdout == "alive\n"


def test_a_full_disk_is_named_and_can_be_cleared(small):
    result = small.exec("head -c 64M /dev/zero > filler && sleep 30")
    assert (result.ok, result.error.type) == (False, "DiskFull")
    assert small.exec("rm filler").ok
    assert small.exec("head -c 1M /dev/zero > fits && rm fits").ok


def test_python_that_fills_tmp_gets_the_same_cause(small):
    result = small.python("with open('/tmp/filler', 'wb') as file:\n    while True: file.write(bytes(2**20))")
    assert (result.ok, result.error.type) == (False, "DiskFull")
    small.files.delete("/tmp/filler")


def test_a_local_disk_filled_by_a_file_with_no_name_gets_the_same_cause(local_gateway):
    code = "import os, tempfile, time; f = tempfile.TemporaryFile(); os.write(f.fileno(), bytes(2**25)); time.sleep(30)"
    with local_gateway.create(resources=LIMITS) as box:
        assert box.python(code, timeout=10).error.type == "DiskFull"


def test_an_upload_past_the_disk_limit_is_refused_and_not_kept(small):
    with pytest.raises(DiskFullError, match="too-big"):
        small.files.write("too-big", bytes(30 * 2**20))
    assert small.exec("ls -A").stdout == ""


def test_processes_past_the_limit_get_eagain_and_the_guest_still_answers(gateway):
    code = """
import errno, subprocess
result = []
for _ in range(100):
    try:
        subprocess.Popen(["sleep", "3005"])
        result.append("started")
    except OSError as error:
        result.append(errno.errorcode[error.errno])
"""
    with gateway.create(resources={"processes": 64}) as box:
        outcomes = box.python(code).result
        assert set(outcomes) == {"started", "EAGAIN"}
        assert 48 <= outcomes.count("started") <= 64
        assert box.exec(["pkill", "-f", "^sleep 3005"]).ok


def test_a_fork_bomb_is_named_and_cleared(few_processes):
    result = few_processes.exec("bomb() { bomb | bomb & }; bomb; read -t 60 <> <(:)", timeout=3)
    assert not result.ok
    assert "process limit" in result.error.message
    wait_until(lambda: not is_running(few_processes, "bomb"), "the bomb to be gone")


def test_a_python_fork_bomb_is_named(few_processes):
    code = "import os, time\nwhile os.fork(): pass\ntime.sleep(300)"
    result = few_processes.python(code)
    assert result.error.type == "BlockingIOError"
    assert "process limit" in result.error.message
    assert few_processes.exec("echo alive").stdout == "alive\n"


def test_a_memory_hog_is_named_in_a_record_that_outlives_its_sandbox(gateway):
    with gateway.create(resources=LIMITS) as box:
        assert box.python("held = b'x' * 64 * 2**20").ok
        name = success(gateway.http.post("/executions", json={"sandbox": box.name, "python": HOG}), 201)["name"]
        success(gateway.http.get(f"/executions/{name}", params={"wait": 60}))
        assert_works_or_says_why_not(box, "memory")
    outcome = success(gateway.http.get(f"/executions/{name}"))["outcome"]
    gateway.http.delete(f"/executions/{name}")
    assert (outcome["status"], outcome["error"]["type"]) == ("out_of_memory", "OutOfMemory")


def test_one_huge_allocation_is_named(gateway):
    with gateway.create(resources=LIMITS) as box:
        result = box.python("held = b'x' * 512 * 2**20; import time; time.sleep(30)")
        assert (result.status, result.error.type) == ("out_of_memory", "OutOfMemory")
        assert_works_or_says_why_not(box, "memory")
