"""Grade HumanEval's reference solutions. Every one must pass."""

import secrets
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from human_eval.data import read_problems

from benchmarks.contestants import llm_sandboxes, sandboxes
from benchmarks.figures import SANDLOT, Comparison, Figure
from benchmarks.trial import Python, Trial

_Problem = dict[str, str]
_Place = Callable[[], AbstractContextManager[Python]]
_FRESH_AT_ONCE = 4


def in_one_sandbox(trial: Trial) -> list[Figure]:
    ours, theirs = sandboxes.python_in(trial.environment.box), trial.keep(llm_sandboxes.fresh(trial.environment.pods))
    places: dict[str, _Place] = {SANDLOT: lambda: nullcontext(ours), llm_sandboxes.NAME: lambda: nullcontext(theirs)}
    return [_race(trial, "one sandbox and a fresh process for each, one at a time", places, rounds=4, at_once=1)]


def in_fresh_sandboxes(trial: Trial) -> list[Figure]:
    places: dict[str, _Place] = {
        SANDLOT: lambda: sandboxes.fresh(trial.environment.gateway),
        llm_sandboxes.NAME: lambda: llm_sandboxes.fresh(trial.environment.pods),
    }
    # Each turn begins with a full pool, so more turns would give Sandlot more pods whose start is not counted.
    how = f"a fresh sandbox for each, {_FRESH_AT_ONCE} at a time"
    return [_race(trial, how, places, rounds=2, at_once=_FRESH_AT_ONCE)]


def _race(trial: Trial, how: str, places: Mapping[str, _Place], *, rounds: int, at_once: int) -> Figure:
    problems: list[_Problem] = list(read_problems().values())[: trial.size(None, 1)]
    rounds = trial.size(rounds, 1)
    times: dict[str, list[float]] = {name: [] for name in places}
    shares = {name: [problems[first::rounds] for first in range(rounds)] for name in places}

    def grade_a_share(name: str) -> float:
        threads = ThreadPoolExecutor(at_once)
        try:
            began = time.perf_counter()
            times[name] += threads.map(partial(_grade, trial, places[name]), shares[name].pop())
            return time.perf_counter() - began
        finally:
            threads.shutdown(cancel_futures=True)

    turns = trial.take_turns({name: partial(grade_a_share, name) for name in places}, rounds=rounds)
    rates = {name: 1000 * len(problems) / sum(milliseconds) for name, milliseconds in turns.items()}
    figure = Figure(f"HumanEval, {len(problems)} problems, {how}: each problem", times)
    for name, rate in rates.items():
        figure.add(Comparison(rate, " problems a second", f"with {name}"))
    return figure.add(Comparison(rates[SANDLOT] / rates[llm_sandboxes.NAME], "x", f"the rate of {llm_sandboxes.NAME}"))


def _grade(trial: Trial, place: _Place, problem: _Problem) -> float:
    """Milliseconds. The token is printed only if the problem's tests ran to their end."""
    token = secrets.token_hex(8)
    solution = problem["prompt"] + problem["canonical_solution"]
    program = f"{solution}\n{problem['test']}\ncheck({problem['entry_point']})\nresult = None\nprint('{token}')\n"
    began = time.perf_counter()
    with place() as python:
        trial.check(python(program).splitlines()[-1:], [token], f"The last line from {problem['task_id']}")
    return 1000 * (time.perf_counter() - began)
