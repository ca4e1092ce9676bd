"""One call to a sandbox that is running already."""

from benchmarks.contestants import bare_python, floors, llm_sandboxes
from benchmarks.contestants.sandboxes import python_in
from benchmarks.figures import FLOOR, SANDLOT, Figure
from benchmarks.trial import Attempt, Trial, timed

_POD_EXEC = "pod exec"
_SESSION = "benchmark"
_WITH_PANDAS = "import pandas; print(pandas.Series([{a}, {b}]).prod())"


def spaced(trial: Trial) -> list[Figure]:
    times = trial.take_turns(_new_processes(trial), rounds=3, calls=7, pause=0.5, lead_in=True)
    return [_against_pod_exec("Python in a new process, calls half a second apart", times, 10)]


def back_to_back(trial: Trial) -> list[Figure]:
    # A turn is long enough that processes which were started ahead of it cannot decide the median.
    times = trial.take_turns(_new_processes(trial), rounds=2, calls=30, lead_in=True)
    return [_against_pod_exec("Python in a new process, back to back", times, 4)]


def in_session(trial: Trial) -> list[Figure]:
    environment = trial.environment
    cell = python_in(environment.box if environment.short else trial.keep(environment.gateway.create()), _SESSION)
    cell("kept = 1")
    contestants = {
        SANDLOT: trial.call(cell, "print({a} * {b} * kept)"),
        _POD_EXEC: trial.call(environment.pod.python),
        llm_sandboxes.NAME: trial.call(trial.keep(llm_sandboxes.fresh(environment.pods))),
        **_floor(trial, bare_python.CELLS),
    }
    times = trial.take_turns(contestants, rounds=2, calls=10, lead_in=True)
    return [_against_pod_exec("A call in a session", times, 20).faster_than(llm_sandboxes.NAME, 50)]


def command(trial: Trial) -> list[Figure]:
    def sandlot() -> float:
        seconds, result = timed(lambda: trial.environment.box.exec(["true"]))
        trial.check((result.exit_code, result.stdout), (0, ""))
        return seconds

    def pod_exec() -> float:
        seconds, printed = timed(lambda: trial.environment.pod.exec(["true"]))
        trial.check(printed, "")
        return seconds

    times = trial.take_turns({SANDLOT: sandlot, _POD_EXEC: pod_exec}, rounds=3, calls=15, lead_in=True)
    return [Figure("The command true", times).faster_than(_POD_EXEC, 3)]


def preloaded(trial: Trial) -> list[Figure]:
    environment = trial.environment
    template = trial.keep(environment.template(preload=["pandas"], warm=0, maxWarm=None))
    contestants = {
        SANDLOT: trial.call(python_in(trial.keep(environment.gateway.create(template))), _WITH_PANDAS),
        _POD_EXEC: trial.call(environment.pod.python, _WITH_PANDAS),
    }
    times = trial.take_turns(contestants, rounds=2, calls=4, pause=0.5, lead_in=True)
    title = "A new process that imports pandas, with preload, calls half a second apart"
    return [Figure(title, times).faster_than(_POD_EXEC, 20)]


def _new_processes(trial: Trial) -> dict[str, Attempt]:
    return {
        SANDLOT: trial.call(python_in(trial.environment.box)),
        _POD_EXEC: trial.call(trial.environment.pod.python),
        **_floor(trial, bare_python.PROCESSES),
    }


def _floor(trial: Trial, kind: str) -> dict[str, Attempt]:
    """It takes a pod, and checks nothing of Sandlot, so the short form goes without."""
    return {} if trial.environment.short else {FLOOR: trial.call(trial.keep(floors.two_hops(trial.environment, kind)))}


def _against_pod_exec(title: str, times: dict[str, list[float]], target: float) -> Figure:
    figure = Figure(title, times).faster_than(_POD_EXEC, target)
    return figure.faster_than(_POD_EXEC, None, FLOOR) if FLOOR in times else figure
