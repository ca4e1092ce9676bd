import json
import uuid

import pytest

from support.processes import is_running
from support.replies import problem, success
from support.waiting import wait_until


@pytest.fixture
def start(gateway):
    names = set()

    def start(headers=None, **spec):
        name = success(gateway.http.post("/executions", json=spec, headers=headers), 201)["name"]
        names.add(name)
        return name

    yield start
    for name in names:
        gateway.http.delete(f"/executions/{name}")


def ended(gateway, name):
    execution = success(gateway.http.get(f"/executions/{name}", params={"wait": 60}))
    assert execution["phase"] in ("Succeeded", "Failed"), execution
    return execution


def test_an_execution_gets_a_fresh_sandbox_that_is_then_destroyed(gateway, start):
    execution = ended(gateway, start(python="result = [a + b, c]", input={"a": 2, "b": 3, "c": {"d": None}}))
    assert (execution["phase"], execution["outcome"]["result"]) == ("Succeeded", [5, {"d": None}])
    wait_until(lambda: execution["sandbox"] not in gateway.names(), "its sandbox to be destroyed")


def test_an_execution_is_listed_until_it_is_deleted(gateway, box, start):
    def names():
        return [item["name"] for item in success(gateway.http.get("/executions"))["items"]]

    name = start(sandbox=box.name, command=["true"])
    ended(gateway, name)
    assert name in names()
    assert gateway.http.delete(f"/executions/{name}").status_code == 204
    assert name in problem(gateway.http.get(f"/executions/{name}"), 404)
    assert name not in names()
    assert box.exec("true").ok


def test_an_execution_expires_after_it_has_finished_and_not_before(gateway, box, start):
    name = start(sandbox=box.name, shell="sleep 2.5; echo done", ttlSecondsAfterFinished=1)
    assert ended(gateway, name)["outcome"]["stdout"] == "done\n"
    wait_until(lambda: gateway.http.get(f"/executions/{name}").status_code == 404, "it to expire")


def test_the_same_key_runs_an_execution_once(gateway, box, start):
    headers = {"Idempotency-Key": uuid.uuid4().hex}
    name = start(headers, sandbox=box.name, shell="echo x >> executed")
    ended(gateway, name)
    assert start(headers, sandbox=box.name, shell="echo x >> executed") == name
    problem(gateway.http.post("/executions", json={"sandbox": box.name, "shell": "true"}, headers=headers), 409)
    assert box.files.read("executed") == b"x\n"


def test_a_cancel_ends_it_and_keeps_its_output(gateway, box, start):
    name = start(sandbox=box.name, shell="echo started; sleep 3004", timeoutSeconds=200)
    wait_until(lambda: is_running(box, "^sleep 3004"), "it to start")
    assert gateway.http.post(f"/executions/{name}/cancel").is_success
    execution = ended(gateway, name)
    assert execution["phase"] == "Failed"
    assert (execution["outcome"]["status"], execution["outcome"]["stdout"]) == ("cancelled", "started\n")
    wait_until(lambda: not is_running(box, "^sleep 3004"), "it to stop")


def test_huge_output_leaves_a_small_status(gateway, box, start):
    execution = ended(gateway, start(sandbox=box.name, shell="yes | head -c 20M; exit 3"))
    outcome = execution["outcome"]
    assert (execution["phase"], outcome["exitCode"], outcome["truncated"]) == ("Failed", 3, True)
    assert outcome["stdout"].startswith("y\n")
    assert len(json.dumps(outcome, separators=(",", ":"))) <= 32 * 1024


def test_an_execution_that_waits_for_its_template_says_why(gateway, start):
    name = start(template="no-such", shell="true")
    wait_until(lambda: "no-such" in success(gateway.http.get(f"/executions/{name}"))["message"], "the reason")
