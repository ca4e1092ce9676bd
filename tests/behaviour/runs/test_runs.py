"""A run outlasts its connection: retries, reattaching, cancel, signals and stdin."""

import json
import uuid
from contextlib import contextmanager

import pytest

from sandlot import Sandbox
from support.mocks.flaky_proxy import IDLE_SECONDS, flaky_proxy
from support.processes import is_running
from support.replies import problem, success
from support.waiting import wait_until


@contextmanager
def streaming(gateway, box, body):
    """Start a command. Gives its route, and its events as they come."""
    run = uuid.uuid4().hex
    headers = {"Idempotency-Key": run, "Accept": "application/x-ndjson"}
    with gateway.http.stream("POST", f"/sandboxes/{box.name}/exec", json=body, headers=headers) as reply:
        assert reply.status_code == 200, reply.read()
        events = (json.loads(line) for line in reply.iter_lines() if line.strip())
        yield f"/sandboxes/{box.name}/runs/{run}", events


def first(events, kind):
    return next(event for event in events if event["type"] == kind)


def test_the_same_key_gives_the_first_answer_again(gateway, box):
    def send(script):
        return gateway.http.post(f"/sandboxes/{box.name}/exec", json={"shell": script}, headers=headers)

    headers = {"Idempotency-Key": "once"}
    answer = success(send("echo x >> once; echo $RANDOM"))
    assert answer["id"] == "once"
    assert success(send("echo x >> once; echo $RANDOM")) == answer
    assert "Idempotency-Key" in problem(send("echo y >> once"), 409)
    assert box.files.read("once") == b"x\n"


def test_a_reply_lost_to_a_502_is_fetched_again_and_not_rerun(gateway, box):
    with flaky_proxy(gateway.url, "502") as proxy:
        result = Sandbox.connect(box.name, url=proxy.url, api_key=gateway.api_key).exec("echo x >> f; wc -l < f")
    assert proxy.spoiled
    assert (result.stdout, box.files.read("f")) == ("1\n", b"x\n")


def test_a_cut_stream_resumes_with_no_gap_and_no_repeat(gateway, box):
    heard = []
    with flaky_proxy(gateway.url, "cut") as proxy:
        flaky = Sandbox.connect(box.name, url=proxy.url, api_key=gateway.api_key)
        result = flaky.exec("for n in {1..20}; do echo $n; sleep 0.02; done; exit 4", on_stdout=heard.append)
    assert proxy.spoiled
    assert "".join(heard) == result.stdout == "".join(f"{n}\n" for n in range(1, 21))
    assert result.exit_code == 4


def test_a_run_goes_on_after_a_disconnect_and_can_be_read_later(gateway, box):
    body = {"shell": "echo one; until [ -e go-on ]; do sleep 0.05; done; echo two; exit 5"}
    with streaming(gateway, box, body) as (run, events):
        assert first(events, "stdout")["data"] == "one\n"
    box.files.write("go-on", "")
    result = success(gateway.http.get(run))
    assert (result["stdout"], result["exitCode"]) == ("one\ntwo\n", 5)
    assert success(gateway.http.get(run)) == result


def test_a_silent_run_keeps_its_connection_from_going_idle(gateway, box):
    body = {"shell": "until [ -e speak ]; do sleep 0.1; done; echo done"}
    with gateway.http.stream("POST", f"/sandboxes/{box.name}/exec", json=body) as reply:
        chunks = reply.iter_bytes()
        assert next(chunks).isspace()
        assert next(chunks).isspace()
        box.files.write("speak", "")
        assert json.loads(b"".join(chunks))["stdout"] == "done\n"


def test_a_silent_command_outlasts_a_proxys_idle_limit(gateway, box):
    with flaky_proxy(gateway.url, "idle") as proxy:
        far = Sandbox.connect(box.name, url=proxy.url, api_key=gateway.api_key)
        assert far.exec(f"sleep {IDLE_SECONDS + 1}; echo done").stdout == "done\n"
    assert not proxy.spoiled


def test_cancel_and_health_answer_while_every_core_is_busy(gateway, box):
    body = {"shell": "for n in 1 2 3 4; do setsid sh -c 'while :; do :; done' spinner & done; echo busy; wait"}
    with streaming(gateway, box, body) as (run, events):
        first(events, "stdout")
        assert gateway.http.get(f"{gateway.url}/healthz").status_code == 200
        assert gateway.http.post(f"{run}/cancel").is_success
        result = first(events, "result")["result"]
    assert (result["status"], result["stdout"]) == ("cancelled", "busy\n")
    wait_until(lambda: not is_running(box, "spinner"), "the spinners to be gone")
    assert box.refresh().phase == "Running"


def test_a_signal_reaches_the_code(gateway, box):
    body = {"shell": "trap 'echo caught; exit 7' USR1; echo ready; while :; do sleep 0.1; done"}
    with streaming(gateway, box, body) as (run, events):
        first(events, "stdout")
        assert "signal" in problem(gateway.http.post(f"{run}/signal", json={"signal": "SIGNOPE"}), 422)
        assert gateway.http.post(f"{run}/signal", json={"signal": "SIGUSR1"}).is_success
        result = first(events, "result")["result"]
    assert (result["exitCode"], result["stdout"]) == (7, "ready\ncaught\n")


def test_stdin_can_be_fed_while_it_runs(gateway, box):
    with streaming(gateway, box, {"command": ["cat"], "keepStdinOpen": True}) as (run, events):
        assert gateway.http.post(f"{run}/stdin", content=b"ping").is_success
        assert first(events, "stdout")["data"] == "ping"
        assert gateway.http.post(f"{run}/stdin", params={"close": True}, content=b"pong").is_success
        assert first(events, "result")["result"]["stdout"] == "pingpong"
    problem(gateway.http.post(f"{run}/stdin", content=b"late"), 409)


def test_an_unknown_run_is_404(gateway, box):
    assert "never" in problem(gateway.http.get(f"/sandboxes/{box.name}/runs/never"), 404)


def test_run_uses_a_fresh_sandbox_once_and_destroys_it(gateway):
    before = gateway.names()
    body = {"python": "import os; result = [a * 2, os.listdir(), os.urandom(8).hex()]", "input": {"a": 21}}
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    answer = success(gateway.http.post("/run", json=body, headers=headers))
    assert answer["result"][:2] == [42, []]
    assert success(gateway.http.post("/run", json=body, headers=headers))["result"] == answer["result"]
    problem(gateway.http.post("/run", json={"shell": "true"}, headers=headers), 409)
    wait_until(lambda: gateway.names() <= before, "the sandbox to be destroyed")


@pytest.mark.parametrize(("field", "code"), [("cwd", "file_not_found"), ("venv", "venv_not_found")])
def test_a_refused_run_with_a_key_is_refused_again_and_leaves_no_sandbox(gateway, field, code):
    before, headers = gateway.names(), {"Idempotency-Key": uuid.uuid4().hex}
    replies = [gateway.http.post("/run", json={"shell": "true", field: "missing"}, headers=headers) for _ in range(2)]
    assert problem(replies[0], 404, code) == problem(replies[1], 404, code)
    problem(gateway.http.post("/run", json={"shell": "true"}, headers=headers), 409)
    wait_until(lambda: gateway.names() <= before, "the sandbox to be destroyed", timeout=20)


def test_the_sandbox_of_a_run_outlives_the_wait_and_the_timeout(gateway):
    before, body = gateway.names(), {"shell": "sleep 60", "timeoutSeconds": 60}
    with gateway.http.stream("POST", "/run", params={"wait": 3600}, json=body):
        (name,) = wait_until(lambda: gateway.names() - before, "the run's sandbox")
        assert success(gateway.http.get(f"/sandboxes/{name}"))["ttlSeconds"] >= 3660
    wait_until(lambda: gateway.names() <= before, "the sandbox to be destroyed")
