"""The soak's plan, its counter and its verdict, with no cluster."""

import os
import subprocess
import sys
from collections import Counter

import httpx
import pytest

from benchmarks.soak import programs
from benchmarks.soak.plan import Fault, Kind, make_plan, size_of
from benchmarks.soak.record import Memory, Operation, Record, Strike
from benchmarks.soak.verdict import MAX_GROWTH_BYTES, MIB, failures
from support.paths import ROOT


@pytest.fixture
def record():
    operations = [
        Operation(Kind.CREATE, "box", "ok"),
        Operation(Kind.CALL, "call", "ok", nonce="a"),
        Operation(Kind.EXECUTION, "spared", "ok", nonce="b"),
        Operation(Kind.EXECUTION, "doomed", "lost", doomed=True),
        Operation(Kind.DELETE, "box", "ok", retries=2),
    ]
    return Record(
        planned=len(operations),
        operations=operations,
        nonces={"call": {"a"}, "spared": {"b"}, "doomed": {"c"}},
        strikes=Counter(Strike(fault, "SIGKILL") for fault in Fault),
        left_over=[],
        memory=[Memory("gateway-1", 90 * MIB, 90 * MIB + MAX_GROWTH_BYTES), Memory("operator-1", 90 * MIB, 89 * MIB)],
    )


def operation(record, id):
    return next(each for each in record.operations if each.id == id)


def test_a_clean_record_passes(record):
    assert failures(record) == []


@pytest.mark.parametrize("run", ["call", "spared", "doomed"])
def test_a_double_count_fails(record, run):
    record.nonces[run].add("another")
    assert failures(record) == [f"{run} was counted 2 times."]


def test_a_success_that_was_never_counted_fails(record):
    del record.nonces["spared"]
    (reason,) = failures(record)
    assert "The Execution spared succeeded, but the counter never heard from it." in reason


def test_a_leftover_fails(record):
    record.left_over.append("pods/python-1")
    assert failures(record) == ["pods/python-1 is left over."]


@pytest.mark.parametrize(("id", "outcome"), [("spared", "lost"), ("call", "unavailable"), ("box", "unfinished")])
def test_anything_but_success_on_an_untouched_pod_fails(record, id, outcome):
    operation(record, id).outcome = outcome
    (reason,) = failures(record)
    assert f'{id} ended "{outcome}", though its pod was left alone' in reason


@pytest.mark.parametrize("outcome", ["ok", "killed", "sandbox_gone"])
def test_an_execution_in_a_killed_pod_must_be_lost(record, outcome):
    operation(record, "doomed").outcome = outcome
    (reason,) = failures(record)
    assert f'The Execution doomed ended "{outcome}", not "lost", when its pod was killed.' in reason


@pytest.mark.parametrize(("final", "said"), [(MIB + MAX_GROWTH_BYTES + 1, "grew by"), (None, "ended while")])
def test_one_replica_that_grows_or_dies_fails(record, final, said):
    record.memory.append(Memory("gateway-2", MIB, final))
    (reason,) = failures(record)
    assert f"gateway-2 {said}" in reason


def test_a_soak_that_did_nothing_fails():
    reasons = "\n".join(failures(Record(planned=5)))
    for omission in ("0 operations ran", *Fault, "No Execution was in flight", "leftovers", "memory was not measured"):
        assert omission in reasons


@pytest.mark.parametrize(("operations", "short"), [(120, True), (54, True), (1000, False), (1777, False)])
def test_a_plan_has_its_size_and_every_fault_and_follows_its_seed(operations, short):
    plan = make_plan(operations, 7, short=short)

    size = 2 * len(plan.residents) + size_of(plan.warm_up) + size_of(plan.steady)
    for each in plan.rounds:
        size += len(each.held) + size_of(each.traffic) + sum(3 + len(victim.doomed) for victim in each.victims)
    assert size == operations
    assert {fault for each in plan.rounds for step in each.steps for fault in step} == set(Fault)
    assert plan == make_plan(operations, 7, short=short)
    assert plan.steady != make_plan(operations, 8, short=short).steady


def test_too_few_operations_are_refused():
    with pytest.raises(ValueError, match="at least 54 operations"):
        make_plan(53, 1, short=True)


@pytest.mark.parametrize(("output", "count"), [("began {0}\nended {0}\n", 1), ("began {0}\nbegan {0}\nended {0}\n", 0)])
def test_repeated_output_is_not_taken_for_a_run(output, count):
    nonce = os.urandom(8).hex()
    assert programs.nonce_in(output.format(nonce)) == (nonce if count else None)


def test_the_counter_hears_a_held_run_at_once_and_answers_when_it_is_released():
    argv = [sys.executable, ROOT / "benchmarks/soak/counter_server.py", "127.0.0.1"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/run-1/abc/held"
        with pytest.raises(httpx.ReadTimeout):
            httpx.get(url, timeout=httpx.Timeout(10, read=0.3), trust_env=False)
        assert server.stdout.readline() == "run-1 abc\n"

        print("run-1", file=server.stdin, flush=True)
        assert httpx.get(url, trust_env=False).status_code == 200
