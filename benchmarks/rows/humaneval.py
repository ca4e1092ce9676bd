"""Grade HumanEval's reference solutions. Every one must pass."""

import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from human_eval.data import read_problems

from benchmarks.contestants import floors, llm_sandboxes, namespaces, sandboxes
from benchmarks.figures import FLOOR, SANDLOT, Comparison, Figure
from benchmarks.trial import Python, Trial, timed

_Program = tuple[str, str]
"""Code, and a token that it prints only if the problem's tests ran to their end."""
_Grader = Callable[[list[_Program]], float]
"""Gives the seconds that count."""
_Place = Callable[[], AbstractContextManager[Python]]

_FRESH_AT_ONCE = 4
_RATE = "problems a second"
_NAMESPACES, _REUSED, _ONCE, _TENFOLD = "namespaces", "one reused sandbox", "one batch", "ten times as many"
# What still counts as the same rate, and as no more memory.
_SAME_RATE, _SAME_MIB = 0.9, 2


def in_one_sandbox(trial: Trial) -> list[Figure]:
    theirs = trial.keep(llm_sandboxes.fresh(trial.environment.pods))
    graders = {
        SANDLOT: _reusing(trial, sandboxes.python_in(trial.environment.box)),
        llm_sandboxes.NAME: _reusing(trial, theirs),
    }
    figure, rates = _race(trial, "one sandbox and a fresh process for each, one at a time", graders, rounds=4)
    return [figure.add(_ratio(rates, SANDLOT, llm_sandboxes.NAME))]


def in_fresh_sandboxes(trial: Trial) -> list[Figure]:
    environment = trial.environment

    def in_namespaces(programs: list[_Program]) -> float:
        with namespaces.batches(environment) as batches:
            _start_shared_sandboxes(trial, batches)
            return _batch(trial, batches, programs).seconds

    places: dict[str, _Place] = {
        SANDLOT: lambda: sandboxes.fresh(environment.gateway),
        llm_sandboxes.NAME: lambda: llm_sandboxes.fresh(environment.pods),
    }
    places |= trial.size({FLOOR: lambda: floors.pod_with_init(environment.pods)}, {})
    graders: dict[str, _Grader] = {name: partial(_each, trial, place, _FRESH_AT_ONCE) for name, place in places.items()}
    # Each turn begins with a full pool, so more turns would give Sandlot more pods whose start is not counted.
    how = f"a fresh sandbox for each, {_FRESH_AT_ONCE} at a time"
    figure, rates = _race(trial, how, graders | {_NAMESPACES: in_namespaces}, rounds=2)
    figure.add(_ratio(rates, SANDLOT, llm_sandboxes.NAME, 1))
    return [figure.add(_ratio(rates, _NAMESPACES, llm_sandboxes.NAME, 20))]


def in_namespaces(trial: Trial) -> list[Figure]:
    programs, times = _programs(trial), trial.size(10, 2)
    batches = trial.keep(namespaces.batches(trial.environment))
    _start_shared_sandboxes(trial, batches)
    graded: dict[str, list[namespaces.Graded]] = {_ONCE: [], _TENFOLD: []}

    def once() -> float:
        graded[_ONCE].append(_batch(trial, batches, programs))
        return graded[_ONCE][-1].seconds

    reused = _reusing(trial, sandboxes.python_in(trial.environment.box))
    turns = trial.take_turns({SANDLOT: once, _REUSED: lambda: reused(programs)}, rounds=3)
    trial.settle()
    graded[_TENFOLD].append(_batch(trial, batches, programs, times))
    turns[_TENFOLD] = [1000 * graded[_TENFOLD][0].seconds / times]

    samples = {name: [1000 * len(programs) / each for each in milliseconds] for name, milliseconds in turns.items()}
    figure = Figure(f"HumanEval, {len(programs)} problems, each in its own namespaces", samples, _RATE)
    rates = {name: figure.median(name) for name in samples}
    return [
        figure.add(_ratio(rates, SANDLOT, _REUSED, 1)).add(_ratio(rates, _TENFOLD, SANDLOT, _SAME_RATE)),
        _memory("client", {name: [each.client_bytes for each in runs] for name, runs in graded.items()}),
        _memory("gateway", {name: [each.gateway_bytes for each in runs] for name, runs in graded.items()}),
    ]


def _race(trial: Trial, how: str, graders: Mapping[str, _Grader], *, rounds: int) -> tuple[Figure, dict[str, float]]:
    """Each turn is a share of the problems. Gives the rates over all of them, too."""
    programs, rounds = _programs(trial), trial.size(rounds, 1)
    shares = {name: [programs[first::rounds] for first in range(rounds)] for name in graders}

    def grade_a_share(name: str) -> float:
        return graders[name](shares[name].pop())

    turns = trial.take_turns({name: partial(grade_a_share, name) for name in graders}, rounds=rounds)
    rates = {name: 1000 * len(programs) / sum(milliseconds) for name, milliseconds in turns.items()}
    samples = {name: [1000 * len(programs) / rounds / each for each in turns[name]] for name in turns}
    figure = Figure(f"HumanEval, {len(programs)} problems, {how}", samples, _RATE)
    for name, rate in rates.items():
        figure.add(Comparison(rate, f" {_RATE}", f"with {name}"))
    return figure, rates


def _ratio(rates: Mapping[str, float], contestant: str, baseline: str, target: float | None = None) -> Comparison:
    what = f"the rate of {baseline}" + ("" if contestant == SANDLOT else f", for {contestant}")
    return Comparison(rates[contestant] / rates[baseline], "x", what, target)


def _memory(whose: str, peaks: Mapping[str, list[int]]) -> Figure:
    sizes = {name: [peak / 2**20 for peak in each] for name, each in peaks.items()}
    growth = max(sizes[_TENFOLD]) - max(sizes[_ONCE])
    figure = Figure(f"The {whose}'s peak memory during a batch", sizes, "MiB")
    return figure.add(Comparison(growth, " MiB", f"more for {_TENFOLD}", _SAME_MIB, "at most"))


def _programs(trial: Trial) -> list[_Program]:
    def program(problem: Mapping[str, str], token: str) -> _Program:
        solution = problem["prompt"] + problem["canonical_solution"]
        return (
            f"{solution}\n{problem['test']}\ncheck({problem['entry_point']})\nresult = None\nprint('{token}')\n",
            token,
        )

    return [program(problem, secrets.token_hex(8)) for problem in read_problems().values()][: trial.size(None, 1)]


def _reusing(trial: Trial, python: Python) -> _Grader:
    return partial(_each, trial, lambda: nullcontext(python), 1)


def _each(trial: Trial, place: _Place, at_once: int, programs: list[_Program]) -> float:
    def grade(program: _Program) -> None:
        code, token = program
        with place() as python:
            trial.check(python(code).splitlines()[-1:], [token], f"The last line from {code[:200]!r}")

    threads = ThreadPoolExecutor(at_once)
    try:
        return timed(lambda: list(threads.map(grade, programs)))[0]
    finally:
        threads.shutdown(cancel_futures=True)


def _batch(trial: Trial, batches: namespaces.Batches, programs: list[_Program], times: int = 1) -> namespaces.Graded:
    graded = batches.grade(programs, times)
    trial.check(graded.passed, times * len(programs), "The number that passed")
    return graded


def _start_shared_sandboxes(trial: Trial, batches: namespaces.Batches) -> None:
    """By a batch that is not counted. The reused sandbox's start is not counted either."""
    if not trial.environment.short:
        _batch(trial, batches, _programs(trial))
        trial.settle()
