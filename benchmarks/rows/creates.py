"""From asking for a sandbox to its first result."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.contestants import floors, llm_sandboxes, sandboxes
from benchmarks.contestants.pods import Pods
from benchmarks.figures import FLOOR, SANDLOT, Figure
from benchmarks.trial import Python, Trial

_COLD_POD = "a cold pod"


def warm(trial: Trial) -> list[Figure]:
    environment = trial.environment
    template = trial.keep(environment.template(warm=trial.size(2, 1), maxWarm=None))
    pool = trial.keep(llm_sandboxes.pool(environment.pods))
    environment.wait_for_pool(template)
    claim = trial.first_result(lambda: sandboxes.fresh(environment.gateway, template, warm=True))

    def sandlot() -> float:
        seconds = claim()
        if not environment.short:
            environment.wait_for_pool(template)
        return seconds

    contestants = {
        SANDLOT: sandlot,
        _COLD_POD: trial.first_result(lambda: _cold_pod(environment.pods)),
        llm_sandboxes.NAME: trial.first_result(lambda: llm_sandboxes.fresh(environment.pods)),
        llm_sandboxes.POOLED: trial.first_result(lambda: llm_sandboxes.pooled(pool)),
    }
    figure = Figure("Create to first result, warm", trial.take_turns(contestants, rounds=5))
    return [figure.faster_than(_COLD_POD, 10).faster_than(llm_sandboxes.NAME, 25).faster_than(llm_sandboxes.POOLED)]


def cold(trial: Trial) -> list[Figure]:
    environment = trial.environment
    template = trial.keep(environment.template(warm=0, maxWarm=None))
    contestants = {
        SANDLOT: trial.first_result(lambda: sandboxes.fresh(environment.gateway, template, warm=False)),
        _COLD_POD: trial.first_result(lambda: _cold_pod(environment.pods)),
        FLOOR: trial.first_result(lambda: floors.pod_with_init(environment.pods)),
    }
    figure = Figure("Create to first result, empty pool", trial.take_turns(contestants, rounds=5))
    return [figure.time_within(_COLD_POD, 1.5).time_within(_COLD_POD, None, FLOOR)]


@contextmanager
def _cold_pod(pods: Pods) -> Iterator[Python]:
    with pods.start() as pod:
        yield pod.python
