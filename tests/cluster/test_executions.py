"""Executions, written with kubectl."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandlot import Sandbox, errors
from sandlot.models.executions import MAX_OUTCOME_BYTES, MAX_SPEC_BYTES
from support.control_plane import operator_stopped
from support.tenant import condition, unique
from support.waiting import wait_until

pytestmark = pytest.mark.cluster


def completes(tenant, name, reason):
    execution = tenant.reaches("execution", name, reason)
    phase = "Succeeded" if reason == "Succeeded" else "Failed"
    assert (execution["status"]["phase"], condition(execution)["status"]) == (phase, "True")
    return execution["status"]


def await_file(box, path):
    assert box.exec(f"until [ -s {path} ]; do sleep 0.05; done").ok


@pytest.fixture(scope="module")
def shared_box(tenant_gateway, shared):
    return Sandbox.connect(shared, **tenant_gateway.access)


@pytest.fixture(scope="module", autouse=True)
def homeless(lasting):
    """Made first and checked last, so that its time of grace passes during the other tests."""
    return lasting.create("Execution", sandbox="absent", shell="true")


def test_executions_in_a_named_sandbox_share_its_files(tenant, shared):
    tenant.run(shared, command=["tee", "note"], stdin="kept")
    assert tenant.run(shared, shell="cat note")["stdout"] == "kept"


def test_fresh_sandbox_is_destroyed_afterwards(tenant, small):
    name = tenant.create("Execution", template=small, python="result = 6 * 7")
    status = completes(tenant, name, "Succeeded")
    assert status["outcome"]["result"] == 42
    tenant.vanishes("sandbox", status["sandbox"])
    tenant.vanishes("pods", f"--selector=sandlot.dev/sandbox={status['sandbox']}")
    wait_until(lambda: ("Normal", "Succeeded") in tenant.events(name), "the Event")


def test_deleting_an_execution_destroys_its_fresh_sandbox(tenant, small):
    name = tenant.create("Execution", template=small, shell="sleep 600", timeoutSeconds=600)
    sandbox = tenant.reaches("execution", name, "Running")["status"]["sandbox"]
    tenant.delete("execution", name)
    tenant.vanishes("sandbox", sandbox)


def test_nulls_and_a_quoted_y_make_the_round_trip(tenant, shared):
    values = {"x": None, "y": [None, {"z": None}, 1.5, 2**62]}
    assert tenant.run(shared, python="result = {'x': x, 'y': y}", input=values)["result"] == values


@pytest.mark.parametrize(
    ("reason", "spec", "outcome"),
    [
        ("Failed", {"shell": "echo so far; exit 3"}, {"status": "error", "exitCode": 3, "stdout": "so far\n"}),
        ("Timeout", {"shell": "sleep 600", "timeoutSeconds": 0.2}, {"status": "timeout", "exitCode": 124}),
        ("Killed", {"shell": "kill -KILL $$"}, {"status": "killed", "exitCode": 137}),
        ("OutOfMemory", {"python": "b'x' * (512 << 20)"}, {"status": "out_of_memory"}),
    ],
)
def test_failed_run_is_complete_and_names_the_cause(tenant, small, reason, spec, outcome):
    name = tenant.create("Execution", template=small, **spec)
    assert outcome.items() <= completes(tenant, name, reason)["outcome"].items()


@pytest.mark.parametrize(
    ("spec", "said"),
    [({"python": "a", "input": {"a-b": 1}}, "a-b"), ({"python": "#" * (MAX_SPEC_BYTES + 1)}, "256 KiB")],
    ids=["key", "size"],
)
def test_spec_that_only_the_operator_can_check_fails_with_the_cause(tenant, shared, spec, said):
    status = completes(tenant, tenant.create("Execution", sandbox=shared, **spec), "InvalidSpec")
    assert said in status["conditions"][0]["message"]


def test_execution_in_a_failed_sandbox_is_complete(tenant, small):
    sandbox = tenant.create("Sandbox", template=small, resources={"memory": "1Gi"})
    status = completes(tenant, tenant.create("Execution", sandbox=sandbox, shell="true"), "SandboxFailed")
    assert sandbox in status["conditions"][0]["message"]


def test_cancel_ends_the_run_and_keeps_its_output(tenant, shared, shared_box):
    mark = unique("pid")
    script = f"echo so far; echo $$ > {mark}; sleep 600"
    name = tenant.create("Execution", sandbox=shared, shell=script, timeoutSeconds=600)
    await_file(shared_box, mark)
    tenant.patch("execution", name, cancel=True)
    outcome = completes(tenant, name, "Cancelled")["outcome"]
    assert (outcome["status"], outcome["stdout"]) == ("cancelled", "so far\n")
    assert not shared_box.exec(f"kill -0 $(cat {mark})").ok


def test_execution_can_be_cancelled_while_it_waits(tenant):
    name = tenant.create("Execution", sandbox=tenant.create("Sandbox", template="absent"), shell="true")
    assert condition(tenant.reaches("execution", name, "WaitingForSandbox"))["status"] == "False"
    tenant.patch("execution", name, cancel=True)
    completes(tenant, name, "Cancelled")


@pytest.mark.parametrize(
    ("spec", "exit_code"),
    [
        ({"shell": "yes | head -c 12M; exit 3"}, 3),
        ({"shell": "head -c 1M /dev/zero | tee /dev/stderr; exit 3"}, 3),
        ({"python": "raise ValueError('é' * 100_000)"}, 1),
    ],
    ids=["lines", "escapes", "traceback"],
)
def test_huge_output_leaves_a_small_status(tenant, shared, spec, exit_code):
    outcome = completes(tenant, tenant.create("Execution", sandbox=shared, **spec), "Failed")["outcome"]
    assert (outcome["exitCode"], outcome["truncated"]) == (exit_code, True)
    assert len(json.dumps(outcome, ensure_ascii=False, separators=(",", ":")).encode()) <= MAX_OUTCOME_BYTES


def test_code_runs_at_most_once_across_an_operator_restart(cluster, tenant, small, shared, shared_box):
    """One run ends while the operator is away, one outlasts its absence, and one loses its pod."""

    def start(sandbox, mark):
        script = f"echo ran >> {mark}; until [ -e {mark}.go ]; do sleep 0.1; done; cat {mark}"
        tenant.create("Execution", mark, sandbox=sandbox, shell=script, timeoutSeconds=200)
        tenant.reaches("execution", mark, "Running")

    early, late, orphan, doomed = unique("early"), unique("late"), unique("orphan"), tenant.sandbox(small)
    start(doomed, orphan)
    for mark in (early, late):
        start(shared, mark)
        await_file(shared_box, mark)

    with operator_stopped(cluster):
        shared_box.files.write(f"{early}.go", b"")
        tenant.delete("sandbox", doomed)
        tenant.create("Sandbox", doomed, template=small)
    assert completes(tenant, early, "Succeeded")["outcome"]["stdout"] == "ran\n"
    shared_box.files.write(f"{late}.go", b"")
    assert completes(tenant, late, "Succeeded")["outcome"]["stdout"] == "ran\n"
    assert completes(tenant, orphan, "Lost")["outcome"]["status"] == "lost"
    assert tenant.run(doomed, shell="ls")["stdout"] == ""


def test_deleting_the_pod_by_force_loses_its_calls_and_fails_the_sandbox(tenant, tenant_gateway, small):
    sandbox = tenant.sandbox(small)
    box = Sandbox.connect(sandbox, **tenant_gateway.access)
    name = tenant.create("Execution", sandbox=sandbox, shell="echo > a; sleep 600", timeoutSeconds=600)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(box.exec, "echo > b; sleep 600", timeout=100)
        await_file(box, "a")
        await_file(box, "b")
        tenant.delete("pods", f"--selector=sandlot.dev/sandbox={sandbox}", "--force", "--grace-period=0")
        assert call.result().status == "lost"
    assert completes(tenant, name, "Lost")["outcome"]["status"] == "lost"
    assert tenant.reaches("sandbox", sandbox, "PodDeleted")["status"]["phase"] == "Failed"
    wait_until(lambda: box.refresh().phase == "Failed")
    with pytest.raises(errors.SandboxGoneError):
        box.exec("true")
    assert tenant.pods("sandbox", sandbox) == []


def test_execution_in_a_missing_sandbox_is_complete(tenant, homeless):
    completes(tenant, homeless, "SandboxNotFound")
