"""What E2B's SDK and its protocol add to a command."""

import e2b

from benchmarks.figures import SANDLOT, Figure
from benchmarks.trial import Trial
from sandlot import Sandbox

_E2B = "E2B's SDK"


def measure(trial: Trial) -> list[Figure]:
    gateway = trial.environment.gateway
    address = f"{gateway.url}/e2b"
    theirs = trial.keep(
        e2b.Sandbox.create("python", timeout=3600, api_url=address, sandbox_url=address, api_key=gateway.api_key)
    )
    ours = Sandbox.connect(theirs.sandbox_id, url=gateway.url, api_key=gateway.api_key)

    script = "echo $(({a} * {b}))"
    contestants = {
        SANDLOT: trial.call(lambda text: ours.exec(["/bin/bash", "-l", "-c", text]).stdout, script),
        _E2B: trial.call(lambda text: theirs.commands.run(text).stdout, script),
    }
    times = trial.take_turns(contestants, rounds=4, calls=15, lead_in=True)
    return [Figure("A login shell through E2B's SDK", times).time_within(SANDLOT, 2, _E2B)]
