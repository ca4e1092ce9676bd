"""The sandboxes behind `isolation: namespace`: how they come and go, and what becomes of their runs."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

from sandlot import InvalidRequestError, Sandbox
from sandlot_protocol.constants import SHARED_RUNS
from support.batches import batch, delete_shared_sandboxes, in_one_sandbox, lines, shared_sandboxes
from support.fixtures.gateway import serve
from support.neighbours import MEMORY_HOG
from support.waiting import wait_until

again = pytest.mark.thorough_on_cluster
WHICH = "result = hash('the same fork server')"
RANDOM = "import uuid; result = uuid.uuid4().hex"


def run(gateway, key=None, **body):
    headers = {"Idempotency-Key": key} if key else {}
    return gateway.http.post("/run", json={"isolation": "namespace", **body}, headers=headers)


def test_a_retry_gets_the_same_answer_and_once_its_sandbox_is_gone_is_lost(gateway):
    key = uuid.uuid4().hex
    first = run(gateway, key, python=RANDOM).json()
    assert first["status"] == "ok"
    assert run(gateway, key, python=RANDOM).json() == first
    assert run(gateway, key, python="2").json()["code"] == "idempotency_conflict"
    delete_shared_sandboxes(gateway)
    wait_until(lambda: run(gateway, key, python=RANDOM).json()["status"] == "lost")


def test_a_sandbox_that_dies_loses_only_the_run_that_it_had_started(gateway):
    delete_shared_sandboxes(gateway)
    replies = lines(gateway, [WHICH, {"shell": "sleep 3018", "timeoutSeconds": 200}, WHICH], concurrency=1)
    before = next(replies)["result"]
    (name,) = (each["name"] for each in shared_sandboxes(gateway))
    # The guest, a fork server and a spare of each kind, and the run.
    wait_until(lambda: gateway.http.get(f"/sandboxes/{name}/usage").json()["processes"] >= 4)
    gateway.http.delete(f"/sandboxes/{name}")
    lost, after = (line["result"] for line in replies)
    assert (lost["status"], after["status"]) == ("lost", "ok")
    assert before["result"] != after["result"]


@again
def test_a_hogs_sandbox_is_replaced_and_more_are_added_for_a_queue(gateway):
    small = {"cpu": "250m", "memory": "64Mi"}
    slow = f"import time; time.sleep(0.3); {WHICH}"
    before, hog, after = in_one_sandbox(
        gateway, WHICH, "import time; kept = b'x' * 70 * 2**20; time.sleep(30)", WHICH, resources=small
    )
    assert (hog.status, after.status) == ("out_of_memory", "ok")
    assert before.result != after.result
    wait_until(lambda: len({each.result for each in batch(gateway, [slow] * 8, resources=small)}) > 1, timeout=120)


def test_on_one_machine_further_ones_have_cores_of_their_own(local_gateway):
    delete_shared_sandboxes(local_gateway)
    runs = [{"shell": "sleep 0.2; nproc --all"}] * 6
    wait_until(lambda: {each.stdout for each in batch(local_gateway, runs)} == {"1\n"})


@again
def test_a_retry_after_a_sandbox_was_replaced_loses_only_what_ran_there(gateway):
    key, runs = uuid.uuid4().hex, [MEMORY_HOG, *[f"import time; time.sleep(0.2); {RANDOM}"] * 8]
    settings = {"resources": {"memory": "96Mi"}, "concurrency": 1}
    with closing(lines(gateway, runs, key, **settings)) as replies:
        _, *early = (line["result"]["result"] for line in islice(replies, 3))
    hog, *rest = batch(gateway, runs, key, **settings)
    assert (hog.status, {each.status for each in rest}) == ("lost", {"ok"})
    assert [each.result for each in rest[:2]] == early


@again
def test_one_callers_short_wait_does_not_end_anothers(gateway):
    def status(wait):
        body = {"python": "1", "isolation": "namespace", "resources": {"memory": "97Mi", "cpu": "100m"}}
        return gateway.http.post("/run", json=body, params={"wait": wait}).status_code

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(status, (0.01, 100))) == [503, 200]


@again
def test_a_shared_sandbox_takes_no_other_calls(gateway):
    assert run(gateway, python="1").json()["status"] == "ok"
    name = next(each["name"] for each in shared_sandboxes(gateway) if each["phase"] == "Running")
    box = Sandbox.connect(name, **gateway.access)
    for call in (lambda: box.exec("true"), lambda: box.files.write("a", "b"), lambda: box.start("sleep 9")):
        with pytest.raises(InvalidRequestError, match="shared by runs"):
            call()


@again
@pytest.mark.parametrize(
    ("fields", "status", "why"),
    [
        ({"network": {"packages": True}}, 422, "has no network"),
        ({"session": "main"}, 422, "session cannot be used"),
        ({"isolation": "none"}, 422, "'sandbox' or 'namespace'"),
        ({"template": "absent"}, 422, 'no template "absent"'),
        ({"snapshot": "absent"}, 404, "absent"),
        ({"resources": {"memory": "900Gi"}}, 422, "allows"),
    ],
)
def test_settings_that_cannot_hold_are_refused(gateway, fields, status, why):
    reply = run(gateway, python="1", **fields)
    assert (reply.status_code, why in reply.json()["detail"]) == (status, True), reply.text


@again
def test_an_idle_one_is_deleted_and_not_paused(gateway):
    delete_shared_sandboxes(gateway)
    run(gateway, python="1")
    (sandbox,) = shared_sandboxes(gateway)
    assert sandbox["idleSeconds"] == 30
    gateway.http.patch(f"/sandboxes/{sandbox['name']}", json={"idleSeconds": 1})
    wait_until(lambda: not shared_sandboxes(gateway))


def test_one_that_failed_with_its_gateway_is_not_left_behind(tmp_path, sandlot_home):
    with serve(tmp_path) as gateway:
        assert run(gateway, python="1").json()["status"] == "ok"
    with serve(tmp_path) as gateway:
        wait_until(lambda: not shared_sandboxes(gateway), timeout=20)


@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_one_is_retired_after_a_bounded_number_of_runs(local_gateway):
    delete_shared_sandboxes(local_gateway)
    servers = [result.result for result in in_one_sandbox(local_gateway, *[WHICH] * (SHARED_RUNS + 1))]
    assert servers.count(servers[0]) == SHARED_RUNS
    assert servers[-1] not in (None, servers[0])
