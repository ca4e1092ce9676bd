"""The guest's own memory stays small, since passing the limit there would end the whole sandbox."""

import asyncio
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandlot_guest.runs.registry import Runs
from support.replies import problem, success
from support.waiting import wait_until

pytestmark = pytest.mark.thorough_on_cluster


@pytest.fixture(scope="module")
def small(gateway):
    with gateway.create(resources={"memory": "128Mi"}) as box:
        box.files.write("kept", "still here")
        yield box


def post(gateway, box, body, **options):
    return gateway.http.post(f"/sandboxes/{box.name}/python", content=body, timeout=250, **options)


@pytest.mark.parametrize(
    ("rows", "session"),
    [(900_000, b"null"), pytest.param(990_000, b'"large"', marks=pytest.mark.thorough)],
    ids=["13 MB", "in a session"],
)
def test_input_that_does_not_fit_ends_only_its_run(gateway, small, rows, session):
    given = b",".join(b'{"a": %d}' % number for number in range(rows))
    body = b'{"python": "result = len(rows)", "session": %b, "input": {"rows": [%b]}}' % (session, given)
    assert success(post(gateway, small, body))["status"] == "out_of_memory"
    assert small.files.read_text("kept") == "still here"


def test_a_request_that_does_not_fit_is_refused(gateway, small):
    body = '{"python": "# 😀%s"}' % ("x" * 20 * 2**20)
    assert "as a file" in problem(post(gateway, small, body), 413, "too_large")
    assert small.python("result = len(text)", {"text": "é\n" * 2**20}).result == 2**21


def test_a_repeat_that_no_longer_fits_is_still_known_by_its_key(gateway, small):
    code = "import os, time; held = b'x' * 70 * 2**20; os.mkdir('held')\\nwhile os.path.exists('held'): time.sleep(0.1)"
    body, key = f'{{"python": "{code}", "stdin": "{"x" * 12 * 2**20}"}}', {"Idempotency-Key": "large"}
    with ThreadPoolExecutor() as threads:
        first = threads.submit(post, gateway, small, body, headers=key)
        wait_until(lambda: small.files.exists("held"), "the run to take the memory")
        problem(post(gateway, small, body), 413, "too_large")
        problem(post(gateway, small, body.replace("70", "71"), headers=key), 409, "idempotency_conflict")
        small.files.delete("held")
        assert success(first.result())["id"] == "large"


def test_a_remembered_call_takes_little():
    async def bytes_for_each():
        runs = Runs(None, None, None, 2**29)
        tracemalloc.start()
        try:
            for _ in range(1000):
                runs.cancel(uuid.uuid4().hex)
            return tracemalloc.get_traced_memory()[0] / len(runs.ids)
        finally:
            tracemalloc.stop()

    assert asyncio.run(bytes_for_each()) < 1024


@pytest.mark.thorough
@pytest.mark.timeout(900)
def test_the_guest_grows_little_with_each_call(gateway, fresh_box):
    def kilobytes_after(calls):
        for _ in range(calls):
            assert fresh_box.python("pass", session="s").ok
        return int(fresh_box.exec("grep VmRSS /proc/1/status").stdout.split()[1])

    once = {"headers": {"Idempotency-Key": "once"}, "body": b'{"python": "import os; print(os.urandom(8))"}'}
    first = success(post(gateway, fresh_box, **once))
    before = kilobytes_after(500)
    assert kilobytes_after(2000) - before < 2 * 2000
    assert success(post(gateway, fresh_box, **once)) == first
