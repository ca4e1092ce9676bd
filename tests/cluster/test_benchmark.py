"""The benchmark's short form, for its answers. Nothing here depends on a time."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from support.paths import ROOT

pytestmark = [pytest.mark.cluster, pytest.mark.alone]
# Each row, with the number of its targets.
ROWS = {
    "python": 1,
    "python-back-to-back": 1,
    "session": 2,
    "true": 1,
    "e2b": 1,
    "preload": 1,
    "create-warm": 2,
    "create-cold": 1,
    "create-image": 1,
    "create-snapshot": 1,
    "burst": 1,
    "pybox": 1,
    "files": 2,
    "screenshot": 1,
    "credential": 1,
    "idle": 2,
    "import": 2,
    "humaneval-shared": 0,
    "humaneval-namespaces": 4,
    "humaneval-fresh": 2,
}


def test_the_short_form_checks_answers_in_every_row_and_leaves_nothing(cluster, tmp_path):
    command = [ROOT / "benchmarks/run", "--short", "--out", tmp_path]
    done = subprocess.run(command, env=cluster.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    results = json.loads((tmp_path / "results.json").read_text())
    assert results["format"] == 1
    assert list(results["rows"]) == [*ROWS, "growth"]
    assert results["rows"]["growth"]
    for name, targets in ROWS.items():
        row = results["rows"][name]
        assert f"[{name}]" in done.stdout
        assert row["answersChecked"] >= 2, name
        assert all(len(figure["contestants"]) >= 2 for figure in row["figures"]), name
        verdicts = [each["met"] for figure in row["figures"] for each in figure["comparisons"]]
        assert len(verdicts) - verdicts.count(None) == targets, name
    assert ElementTree.parse(tmp_path / "chart.svg").find("{*}rect") is not None

    left = json.loads(cluster.kubectl("get", "namespaces,sandboxtemplates", "-o", "json").stdout)["items"]
    staying = [each["metadata"]["name"] for each in left if "deletionTimestamp" not in each["metadata"]]
    assert not [name for name in staying if name.startswith("benchmark-")]
