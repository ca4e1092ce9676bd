"""E2B's JavaScript SDKs, an old version of its Python SDK, and frameworks that are built on them, all unchanged."""

import json
import os
import re
import subprocess

import pytest

from support.fixtures.e2b import e2b_variables
from support.fixtures.other_python import VERSION, environment, run_program
from support.paths import ROOT
from support.tools import npm_project, program

pytestmark = pytest.mark.thorough_on_cluster
PROGRAMS = ROOT / "tests/support/programs"


@pytest.fixture(scope="module")
def javascript(tmp_path_factory):
    """The command that runs the checks."""
    folder = npm_project("e2b_js", tmp_path_factory.mktemp("e2b"))
    return [program("node"), "--test-reporter=tap", "--test-force-exit", folder / "checks.js"]


def test_the_javascript_sdks(gateway, world, javascript):
    env = {**os.environ, **e2b_variables(gateway)}
    done = subprocess.run([*javascript, world.allowed_url, world.other_url], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    written = re.findall(r"^test\(", javascript[-1].read_text(), re.MULTILINE)
    assert f"# pass {len(written)}\n" in done.stdout


def test_the_version_that_openai_agents_pins(gateway, sandlot_home, tmp_path):
    python = environment(sandlot_home, VERSION, ROOT / "requirements/e2b-old.txt")
    variables = {**e2b_variables(gateway), "E2B_VALIDATE_API_KEY": "false"}
    outcomes = json.loads(run_program(python, PROGRAMS / "clients/old_e2b_checks.py", folder=tmp_path, **variables))
    assert set(outcomes.values()) == {None}, "\n".join(filter(None, outcomes.values()))


@pytest.mark.thorough
def test_langchains_sandbox_suite(gateway, frameworks_python, tmp_path):
    suite = PROGRAMS / "clients/langchain_suite.py"
    summary = run_program(frameworks_python, suite, folder=tmp_path, **e2b_variables(gateway)).splitlines()[-1]
    assert re.match(r"\d\d+ passed(, \d+ warnings?)? in", summary), summary


def test_smolagents_runs_a_task(gateway, world, frameworks_python, tmp_path):
    task = PROGRAMS / "clients/smolagents_task.py"
    printed = run_program(frameworks_python, task, folder=tmp_path, **e2b_variables(gateway))
    assert printed.splitlines()[-1] == "42,000" + "." * 50_000
