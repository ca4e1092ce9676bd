"""Harbor, with `--env sandlot.harbor:SandlotEnvironment`."""

import json

import pytest

RUN = ("harbor", "run", "--env", "sandlot.harbor:SandlotEnvironment", "--quiet", "--yes")
SETTINGS = """
[agent]
user = "app"

[environment]
cpus = 1
memory_mb = 2048
env = {WORD = "hello"}
"""
TEST = """#!/bin/bash
[ "$(cat /app/greeting) $(stat -c %U /app/greeting)" = "hello world app" ] && reward=1
echo "${reward:-0}" > /logs/verifier/reward.txt
"""


def results(job):
    return [json.loads(path.read_text()) for path in job.glob("*/result.json")]


def rewards(job):
    assert [each["exception_info"] for each in results(job) if each["exception_info"]] == []
    return [each["verifier_result"]["rewards"]["reward"] for each in results(job)]


def test_the_oracle_solves_a_task_and_an_idle_agent_does_not(framework, debian, tmp_path):
    files = {
        "task.toml": SETTINGS,
        "instruction.md": "Write the greeting to /app/greeting.",
        "environment/Dockerfile": f"FROM {debian}\nENV TASK={framework.task}\n"
        "WORKDIR /app\nCOPY name .\nRUN useradd app && chown app .\n",
        "environment/name": "world",
        "solution/solve.sh": '#!/bin/bash\necho "$WORD $(cat name)" > greeting\n',
        "tests/test.sh": TEST,
    }
    for name, text in files.items():
        (path := tmp_path / framework.task / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    oracle = framework.start(*RUN, "-p", framework.task, "--job-name", "oracle", "-a", "oracle", "-k", "2")
    nop = framework.start(*RUN, "-p", framework.task, "--job-name", "nop", "-a", "nop")

    assert "asks for memory 2048Mi, and gets 512Mi" in framework.output_of(oracle)
    framework.output_of(nop)
    assert rewards(tmp_path / "jobs/oracle") == [1, 1]
    assert rewards(tmp_path / "jobs/nop") == [0]
    assert sum(path.read_text().count("Building ") for path in tmp_path.glob("jobs/*/*/trial.log")) == 1
    assert framework.sandboxes() == []


@pytest.mark.thorough_on_cluster
def test_the_environment_keeps_harbors_contract(framework, reachable_registry):
    framework.run("harbor_contract.py", reachable_registry.image("busybox"))

    [kept] = framework.sandboxes()
    assert kept.info.ttl_seconds is None
    assert kept.files.read_text("/work/loose") == "uploaded"
    assert len(framework.snapshots()) == 2
