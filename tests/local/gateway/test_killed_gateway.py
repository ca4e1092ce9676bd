"""A local gateway is killed in the middle of a call."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from sandlot import GatewayError, Sandbox, SandboxGoneError, retries
from support.fixtures.gateway import SANDLOT, serve
from support.fixtures.home import has_exited, user_gateway_pid
from support.host_processes import descendants_of, mounts_in, processes_of
from support.processes import is_running
from support.replies import success
from support.waiting import wait_until


def kill(pid, state):
    """Wait for its sandboxes to end with no help from another gateway. Returns what they had on the host."""
    traces = list((state / "sandboxes").iterdir())
    cgroups = [Path(one) for file in state.glob("*/*/cgroups") for one in json.loads(file.read_text()).values()]
    ours = {int(process.name) for process in processes_of(state)}
    assert ours
    ours |= descendants_of(pid)
    ours.update(
        int(one) for folder in cgroups if folder.exists() for one in (folder / "cgroup.procs").read_text().split()
    )
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_exited, {pid, *ours})), "the sandboxes to end")
    assert mounts_in(state) == []
    return traces + cgroups


def test_the_users_gateway_starts_again_and_says_what_became_of_the_call(sandlot_home):
    code = "import time; print('began', flush=True); time.sleep(300)"
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([SANDLOT, "run", "-c", code], **pipes) as run, ThreadPoolExecutor() as threads:
        with Sandbox.create() as box:
            call = threads.submit(box.exec, "sleep 3010")
            wait_until(lambda: is_running(box, "^sleep 3010"), "the call to begin")
            assert run.stdout.readline() == "began\n"

            traces = kill(user_gateway_pid(sandlot_home), sandlot_home / "user")

            try:
                told = call.result().error.message
            except SandboxGoneError as error:
                told = str(error)
            assert "the local gateway stopped" in told
        printed, complaint = run.communicate()
    assert (run.returncode, printed) == (125, "")
    assert "the local gateway stopped" in complaint
    assert [trace for trace in traces if trace.exists()] == []
    assert Sandbox.list() == []
    with Sandbox.create() as box:
        assert box.exec("echo hi").stdout == "hi\n"


@pytest.mark.thorough
def test_serve_repeats_nothing_when_it_starts_again(sandlot_home, tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "REATTACH_SECONDS", 1)
    fresh = {"url": "/run", "json": {"shell": "sleep 3011"}, "headers": {"Idempotency-Key": "once"}}

    def is_at_work(gateway):
        boxes = [box for box in Sandbox.list(**gateway.access) if box.info.phase == "Running"]
        return len(boxes) == 2 and all(map(is_running, boxes, ["^sleep 3011"] * 2))

    with serve(tmp_path) as first, ThreadPoolExecutor() as threads:
        box = first.create()
        success(first.http.post("/executions", json={"name": "once", "sandbox": box.name, "shell": "sleep 3011"}), 201)
        fresh_run, call = threads.submit(first.http.post, **fresh), threads.submit(box.exec, "sleep 3012")
        wait_until(lambda: is_at_work(first) and is_running(box, "^sleep 3012"), "all three to begin")

        traces = kill(first.pid, tmp_path / "state")

        assert processes_of(tmp_path) == []
        assert isinstance(fresh_run.exception(), httpx.TransportError)
        with pytest.raises(GatewayError, match=f"{first.url} did not answer"):
            call.result()

    with serve(tmp_path) as second:
        assert [trace for trace in traces if trace.exists()] == []
        execution = success(second.http.get("/executions/once", params={"wait": 60}))
        for result in (execution["outcome"], success(second.http.post(**fresh))):
            assert result["status"] == "lost"
            assert "the local gateway stopped" in result["error"]["message"]
        with pytest.raises(SandboxGoneError, match="the local gateway stopped"):
            Sandbox.connect(box.name, **second.access).exec("true")
        assert success(second.http.post("/run", json={"shell": "echo hi"}))["stdout"] == "hi\n"
