"""How long a program that uses Sandlot takes to start, from outside its process."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.trial import Attempt, Trial, timed

_BASELINE = "import httpx, pydantic"
_IMPORT, _HELP, _FIRST_NAME = "import sandlot", "sandlot --help", "from sandlot import Sandbox"
_ONE_MODEL = "class Point(pydantic.BaseModel):\n    x: int"


def measure(trial: Trial) -> list[Figure]:
    # The lead-in of each turn must be able to leave .pyc files, as an ordinary install has them.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def start(command: list[str], opening: str) -> Attempt:
        def attempt() -> float:
            seconds, printed = timed(lambda: subprocess.check_output(command, env=env, text=True))
            trial.check(printed[: len(opening)], opening)
            return seconds

        return attempt

    def python(code: str, name: str) -> Attempt:
        return start([sys.executable, "-P", "-c", f"{code}\nprint({name}.__name__)"], f"{name}\n")

    contestants = {
        _IMPORT: python(_IMPORT, "sandlot"),
        _HELP: start([str(Path(sys.executable).with_name("sandlot")), "--help"], "Usage: sandlot"),
        _FIRST_NAME: python(_FIRST_NAME, "Sandbox"),
        _BASELINE: python(f"{_BASELINE}\n{_ONE_MODEL}", "Point"),
    }
    figure = Figure("Starting a program", trial.take_turns(contestants, rounds=3, calls=4, lead_in=True))
    figure.time_within(_BASELINE, 1.5, _IMPORT).time_within(_BASELINE, 1.5, _HELP)
    return [figure.time_within(_BASELINE, None, _FIRST_NAME)]
