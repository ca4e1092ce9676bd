"""`run_many` and its kin: every program gets one Result, in bounded memory, and none runs twice."""

import asyncio
import base64
import itertools
import json
import threading

import pytest

import sandlot
from sandlot import GatewayError, InvalidRequestError
from support.mocks.flaky_proxy import flaky_proxy

pytestmark = pytest.mark.thorough_on_cluster
NOT_JSON = "import re; result = re.match('a', 'a')"
RANDOM = "import os; print(os.urandom(8).hex())"


@pytest.fixture
def shared(gateway):
    return {"isolation": "namespace", **gateway.access}


def test_results_are_in_order_and_a_bad_program_fails_alone(shared):
    good = [
        "import os; result = os.environ['A']",
        {"shell": "cat; echo $A$B", "stdin": b"\xff", "env": {"B": 2}},
        NOT_JSON,
        {"python": "while True: pass", "timeout_seconds": 0.2},
    ]
    bad = {
        "not int": 5,
        'did you mean "python"': {"pyton": "1"},
        "cannot be sent as JSON": {"python": "1", "input": {"a": object()}},
        "140,000 values": {"python": "1", "input": {"a": [0] * 150_000}},
        "at most 32 MiB": "#" * 33 * 2**20,
    }
    results = sandlot.run_many([*bad.values(), *good], env={"A": 1}, timeout="1m", **shared)
    for why, result in zip(bad, results, strict=False):
        assert (result.status, result.error.type) == ("error", "InvalidRequest")
        assert why in result.error.message
    assert [(each.status, each.result, each.stdout_bytes) for each in results[len(bad) :]] == [
        ("ok", "1", b""),
        ("ok", None, b"\xff12\n"),
        ("ok", None, b""),
        ("timeout", None, b""),
    ]
    assert sandlot.run_many([], **shared) == []


def test_a_result_that_is_not_json_is_an_error_only_where_it_is_strict(gateway, box, shared):
    assert sandlot.run(NOT_JSON, **shared).error.type == "ResultNotJSON"
    assert sandlot.run_many([NOT_JSON], strict_result=True, **shared)[0].error.type == "ResultNotJSON"
    assert sandlot.run(NOT_JSON, strict_result=False, **gateway.access).ok
    assert box.python(NOT_JSON, strict_result=False).ok
    body = {"python": NOT_JSON, "sandbox": box.name, "strictResult": False}
    name = gateway.http.post("/executions", json=body).json()["name"]
    assert gateway.http.get(f"/executions/{name}", params={"wait": 60}).json()["phase"] == "Succeeded"
    gateway.http.delete(f"/executions/{name}")


@pytest.mark.parametrize(
    ("programs", "options", "why"),
    [
        ("print(1)", {}, "not str"),
        ({"python": "1"}, {}, "not dict"),
        ([], {"concurrency": 0}, "concurrency"),
        ([], {"timout": 1}, 'Did you mean "timeout"'),
        ([], {"isolation": "namespace", "network": {"packages": True}}, "no network"),
    ],
)
def test_a_mistake_in_the_call_is_refused_before_any_loop(programs, options, why):
    with pytest.raises(InvalidRequestError, match=why):
        sandlot.iter_results(programs, url="http://127.0.0.1:1", api_key="key", **options)


def test_only_a_gateway_with_no_batch_route_is_called_too_old(local_gateway):
    with pytest.raises(GatewayError, match="too old to run batches"):
        sandlot.run_many(["1"], url=f"{local_gateway.url}/old", api_key=local_gateway.api_key)
    with pytest.raises(sandlot.NotFoundError, match="absent"):
        sandlot.run_many(["1"], snapshot="absent", **local_gateway.access)


@pytest.mark.parametrize(
    ("isolation", "fault"),
    [*itertools.product(["sandbox", "namespace"], ["second", "silence"]), ("namespace", "problem")],
)
def test_after_a_cut_connection_every_result_arrives_and_nothing_runs_twice(gateway, isolation, fault):
    count = 3 if isolation == "sandbox" else 12
    programs = [f"result = {n}; {RANDOM}" for n in range(count)]
    with flaky_proxy(gateway.url, fault, "/batch") as proxy:
        results = sandlot.run_many(programs, isolation=isolation, url=proxy.url, api_key=gateway.api_key)
    assert [each.result for each in results] == list(range(count))
    swallowed = [json.loads(line)["result"] for line in proxy.swallowed.splitlines() if line]
    assert swallowed
    for first in swallowed:
        assert results[first["result"]].stdout_bytes == base64.b64decode(first["stdout"])


def test_an_endless_source_is_read_in_the_callers_thread_and_only_a_little_ahead(shared):
    readers = []

    def endless():
        for n in itertools.count():
            readers.append(threading.current_thread())
            yield f"import time; began = time.time(); time.sleep(0.01); result = [{n}, began, time.time()]"

    results = sandlot.iter_results(endless(), concurrency=1, in_order=True, **shared)
    taken = [(index, *result.result) for index, result in itertools.islice(results, 20)]
    results.close()
    assert [row[:2] for row in taken] == [(n, n) for n in range(20)]
    assert all(earlier[3] <= later[2] for earlier, later in itertools.pairwise(taken))
    assert len(readers) <= 20 + 2 * 16
    assert set(readers) == {threading.current_thread()}


def test_a_stalled_consumer_holds_back_the_source_and_loses_nothing(shared):
    async def main():
        read, window_is_full = 0, asyncio.Event()

        async def source():
            nonlocal read
            for read in range(1, 141):
                if read == 129:
                    window_is_full.set()
                yield {"command": ["echo", str(read - 1)]} if read % 10 == 1 else None
            raise LookupError("the source broke")

        results = sandlot.async_iter_results(source(), concurrency=1, in_order=True, **shared)
        found = [await anext(results)]
        await window_is_full.wait()
        await sandlot.async_run("pass", **shared)
        assert read == 129
        found += [await anext(results) for _ in range(139)]
        with pytest.raises(LookupError):
            await anext(results)
        return found

    found = asyncio.run(main())
    assert [index for index, _ in found] == list(range(140))
    assert [result.stdout for _, result in found[::10]] == [f"{n}\n" for n in range(0, 140, 10)]
