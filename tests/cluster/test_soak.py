"""The soak's short form: every kind of fault, once."""

import re
import subprocess

import pytest

from support.paths import ROOT

pytestmark = [pytest.mark.cluster, pytest.mark.alone]
FAULTS = ["operator", "gateway", "proxy", "sandbox pod", "API server", "helm upgrade"]


# Past the soak's own deadline and clean-up, so that it gets to say what went wrong.
@pytest.mark.timeout(540)
def test_no_run_is_repeated_and_nothing_is_left_when_every_part_is_killed(cluster):
    done = subprocess.run([ROOT / "scripts/soak", "--short"], env=cluster.env, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr

    lines = [re.split(r" *\| *", line)[1:-1] for line in done.stdout.splitlines() if line.startswith("|")]
    rows = {first: rest for first, *rest in lines}
    assert rows["Operations"] == ["120"]
    assert rows["Runs counted twice"] == rows["Left over"] == ["0"]
    assert int(rows["Runs counted"][0]) == sum(int(rows[kind][0]) for kind in ("call", "streamed call", "Execution"))
    assert "4 lost" in rows["Execution"][2]
    assert set(FAULTS) <= set(rows)
    assert "soak-" not in cluster.kubectl("get", "sandboxes,executions,pods", "--show-labels").stdout
