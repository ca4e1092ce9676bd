"""Programs written for Pybox, with only the import line changed."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from sandlot import Sandbox, SandboxStartError
from sandlot.pybox import Config, ExecuteError, Executor, execute
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster

FIELDS = {"status", "result", "errmsg", "returncode", "duration", "resources"}
MARK = "import os; result = os.path.exists('mark'); open('mark', 'w').close()"


@pytest.fixture(scope="module")
def fast(fleet):
    with Executor(Config(fast_mode=True, timeout=30, pids_limit=60)) as executor:
        yield executor


def with_processes(count):
    """An unusual limit tells a test's own sandboxes from the rest."""
    return [box for box in Sandbox.list() if box.info.resources.get("processes") == str(count)]


def post(gateway, body):
    return gateway.http.post(f"{gateway.url}/run", json=body)


def test_executor_adds_two_numbers(fleet):
    executor = Executor(Config(timeout=3.0))

    payload = executor.run("result = x + y", {"x": 2, "y": 3})

    assert (payload.status, payload.result, payload.errmsg, payload.returncode) == ("ok", 5, None, 0)
    assert payload["result"] == payload.get("result") == 5
    assert payload.get("other", "fallback") == "fallback"
    assert dict(payload).keys() == FIELDS
    assert payload.duration > 0


def test_execute_returns_the_result(fleet):
    assert execute("result = x + y", {"x": 2, "y": 3}, config={"timeout": 3.0}) == 5


def test_execute_raises_with_the_payloads_fields(fleet):
    with pytest.raises(ExecuteError, match="NameError") as caught:
        execute("result = x * y")

    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.status, error.result, error.returncode) == ("error", None, 1)
        assert error.errmsg.startswith("Traceback")
        assert error.errmsg.endswith("NameError: name 'x' is not defined")


def test_result_starts_as_none(fast):
    assert fast.run("if x < 4: result = 1", {"x": 4}).result is None
    assert fast.run("result = [result]").result == [None]


def test_printing_does_not_spoil_the_result(fast):
    payload = fast.run("import sys; print('noise'); print('careful', file=sys.stderr); result = 1")

    assert (payload.status, payload.result, payload.errmsg) == ("ok", 1, "careful")


def test_a_result_that_is_not_json_is_an_error(fast):
    payload = fast.run("result = object()")

    assert (payload.status, payload.returncode) == ("error", 1)
    assert "JSON" in payload.errmsg


def test_memory_is_limited_and_fast_mode_goes_on(fast):
    payload = fast.run("import time; hoard = b'x' * 300 * 2**20; time.sleep(20)")

    assert payload.status == "error"
    assert "memory" in payload.errmsg.lower()
    assert fast.run("result = 1").result == 1


def test_raw_output_is_saved_and_rewritten_on_each_run(fleet, tmp_path):
    out, err = tmp_path / "logs/deep/out.log", tmp_path / "err.log"
    with Executor(Config(fast_mode=True, timeout=2, stdout_file=str(out), stderr_file=err)) as executor:
        executor.run(r"import os; os.write(1, b'\xff\r\n raw '); os.write(2, b'\0 warning\n')")
        assert (out.read_bytes(), err.read_bytes()) == (b"\xff\r\n raw ", b"\0 warning\n")

        payload = executor.run("print('so far', flush=True)\nwhile True: pass")

    assert (out.read_bytes(), err.read_bytes()) == (b"so far\n", b"")
    assert (payload.status, payload.returncode, payload.errmsg) == ("timeout", None, "Execution timed out")


def test_safe_mode_destroys_the_sandbox_after_each_run(fleet):
    executor = Executor(Config(pids_limit=61))

    assert [executor.run(MARK).result for _ in range(2)] == [False, False]
    wait_until(lambda: not with_processes(61), "the sandboxes to go")


def test_fast_mode_keeps_one_sandbox_with_the_limits_until_it_is_closed(fleet):
    executor = Executor(Config(fast_mode=True, pids_limit=62, cpus=0.75, memory="0.25g", tmpfs_size="32m"))
    assert [executor.run(MARK).result for _ in range(2)] == [False, True]
    [box] = with_processes(62)
    assert box.info.resources == {"cpu": "750m", "memory": "256Mi", "disk": "32Mi", "processes": "62"}

    box.delete()
    wait_until(lambda: not with_processes(62), "the sandbox to go")
    assert executor.run(MARK).result is False

    executor.close()
    wait_until(lambda: not with_processes(62), "its replacement to go")


def test_fast_mode_does_not_repeat_a_run_whose_sandbox_died(fleet):
    with Executor(Config(fast_mode=True, pids_limit=58, timeout=60)) as executor, ThreadPoolExecutor() as threads:
        running = threads.submit(executor.run, f"{MARK}; import time; time.sleep(50)")
        [box] = wait_until(lambda: with_processes(58), "its sandbox")
        wait_until(lambda: box.exec("test -e mark").ok, "the run to start")

        box.delete()

        assert (running.result().status, running.result().result) == ("error", None)


def test_the_network_is_closed_unless_it_is_enabled(fleet, fast):
    assert fast.run("pass").status == "ok"
    assert {box.info.network for box in with_processes(60)} == {None}

    with Executor(Config(fast_mode=True, pids_limit=59, network_disabled=False)) as executor:
        executor.run("pass")
        assert [box.info.network.allow for box in with_processes(59)] == [["*"]]


def test_a_program_that_never_closes_its_executor_leaves_no_sandbox(fleet):
    program = """
from sandlot.pybox import Executor, Config
executor = Executor(Config(fast_mode=True, pids_limit=63))
print(executor.run("result = x - y", {"x": 2, "y": 3})["result"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)

    assert (done.stdout, done.stderr) == ("-1\n", "")
    wait_until(lambda: not with_processes(63), "the sandbox to go")


@pytest.mark.parametrize(
    ("name", "value"), [("cpus", 64), ("memory", "1t"), ("tmpfs_size", "1t"), ("pids_limit", 30_000), ("image", "none")]
)
def test_what_the_gateway_does_not_offer_is_refused_by_name(fleet, name, value):
    with pytest.raises(SandboxStartError, match=f"^{name}="):
        execute("result = 1", config={name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("read_only_root", False),
        ("runtime", "runc"),
        ("image", "python:3.12"),
        ("userns", "private"),
        ("apparmor_profile", "mine"),
        ("seccomp_profile", "profile.json"),
        ("memory", "lots"),
        ("memory", "1m"),
        ("tmpfs_size", "-1"),
        ("pids_limit", 1),
        ("timeout", 0),
        ("time_out", 1),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=f"\n{name}\n"):
        Config(**{name: value})


@pytest.mark.parametrize("size", ["128m", "128M", "128mb", "128MiB", "131072k", "0.125g", "134217728", 134217728])
def test_sizes_are_dockers(size):
    assert Config(memory=size, runtime="runsc").resources.memory == "128Mi"


def test_curl_adds_two_numbers(gateway):
    headers = ["-H", "Content-Type: application/json", "-H", f"Authorization: Bearer {gateway.api_key}"]
    body = '{"code": "result = x + y", "input": {"x": 2, "y": 3}}'
    command = ["curl", "-fsS", "--noproxy", "*", "-X", "POST", f"{gateway.url}/run", *headers, "-d", body]

    reply = json.loads(subprocess.check_output(command))

    assert reply.keys() == FIELDS
    assert (reply["status"], reply["result"], reply["errmsg"], reply["returncode"]) == ("ok", 5, None, 0)


def test_the_route_answers_200_for_code_that_fails(gateway):
    reply = post(gateway, {"code": "1 / 0"})

    assert (reply.status_code, reply.json()["status"], reply.json()["returncode"]) == (200, "error", 1)
    assert "ZeroDivisionError" in reply.json()["errmsg"]


def test_the_route_answers_504_for_a_timeout(gateway):
    reply = post(gateway, {"code": "import time; time.sleep(60)"})

    assert (reply.status_code, reply.json()["detail"]) == (504, "Execution timed out")


@pytest.mark.parametrize(
    ("body", "field"), [({}, "code"), ({"code": "", "input": []}, "input"), ({"code": "", "timeout": 9}, "timeout")]
)
def test_the_route_refuses_a_wrong_field_by_name(gateway, body, field):
    reply = post(gateway, body)

    assert reply.status_code == 422
    assert reply.json()["detail"].startswith(field)


def test_the_route_needs_a_key(gateway):
    assert httpx.post(f"{gateway.url}/run", json={"code": ""}, trust_env=False).status_code == 401
