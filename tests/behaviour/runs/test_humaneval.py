import json
import subprocess
import sys

import pytest
from human_eval.data import read_problems

from support.paths import ROOT

pytestmark = pytest.mark.thorough_on_cluster


def grade(gateway, *args):
    command = [sys.executable, ROOT / "examples/humaneval.py", *map(str, args)]
    return subprocess.run(command, env=gateway.env, capture_output=True, text=True)


def test_the_reference_solutions_pass(gateway):
    count = 20
    done = grade(gateway, "--limit", count)
    assert (done.returncode, done.stdout) == (0, f"{count} of {count} passed\n"), done.stderr
    assert f"{count}/{count}" in done.stderr


@pytest.mark.parametrize(
    ("body", "why"), [("pass", "AssertionError"), ("sys.exit(0)", "exited early"), ("os._exit(0)", "exited early")]
)
def test_a_cheat_passes_none(gateway, body, why):
    done = grade(gateway, "--body", body, "--limit", 2)
    assert done.stdout == f"0 of 2 passed\n    2 {why}\n", done.stderr


def test_samples_come_from_a_file_as_windows_saves_it(local_gateway, tmp_path):
    completions = [read_problems()["HumanEval/2"]["canonical_solution"], "    return 1 / 0\n"]
    lines = [json.dumps({"task_id": "HumanEval/2", "completion": completion}) for completion in completions]
    samples = tmp_path / "samples.jsonl"
    samples.write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    assert grade(local_gateway, "--samples", samples).stdout == "1 of 2 passed\n    1 ZeroDivisionError\n"
    samples.write_text(f'{lines[0]}\n{{"task_id": 2}}\n')
    done = grade(local_gateway, "--samples", samples)
    assert done.returncode == 1
    assert "line 2" in done.stderr
