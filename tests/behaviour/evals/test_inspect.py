"""Inspect, with `sandbox="sandlot"`."""

import json
import signal

import pytest

from support.fixtures.gateway import serve
from support.waiting import wait_until

# A model that runs the sample's input as a command, and answers with what it printed.
TASK = """
import os

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

from sandlot.containers import container

container.LEASE_SECONDS = int(os.environ.get("LEASE", container.LEASE_SECONDS))

def reply(messages, *_):
    if (last := messages[-1]).role == "tool":
        output = ModelOutput.from_content("mockllm/model", last.text)
    else:
        output = ModelOutput.for_tool_call("mockllm/model", "bash", {{"command": last.text}})
    output.usage = ModelUsage()  # Counting tokens would download a vocabulary.
    return output

@task
def commands():
    return Task(
        dataset=[Sample(**fields) for fields in {samples!r}],
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        model=get_model("mockllm/model", custom_outputs=reply),
        sandbox="sandlot",
        name=os.environ["TASK"],
    )
"""
EVAL = ("inspect", "eval", "task.py", "--log-format", "json")


@pytest.fixture
def write_task(tmp_path):
    return lambda *samples: (tmp_path / "task.py").write_text(TASK.format(samples=samples))


def scores(folder):
    logs = [json.loads(path.read_text()) for path in folder.glob("logs/*_*.json")]
    assert [log.get("error") for log in logs] == [None] * len(logs)
    return [[sample["scores"]["includes"]["value"] for sample in log["samples"]] for log in logs]


def is_busy(framework):
    return any(box.info.phase == "Running" and box.files.exists("/tmp/busy") for box in framework.sandboxes())


@pytest.mark.thorough_on_cluster
def test_every_check_of_inspects_own_suite_passes(framework, debian, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {debian}\nENV TASK={framework.task}\nRUN useradd -m app && ln -s /.sandlot/bin/busybox /bin/ps\n"
        "RUN ps aux | grep aux\nUSER app\nWORKDIR /home/app\n"
    )

    found = json.loads(framework.run("self_check.py", "Dockerfile", ""))

    as_a_user, as_root = found["failures"]
    assert found["checks"] >= 48
    assert as_a_user == {}
    # As in Docker, a file's mode does not stop root.
    assert set(as_root) == {
        "test_read_file_not_allowed",
        "test_write_binary_file_without_permissions",
        "test_write_text_file_without_permissions",
    }, as_root
    assert framework.sandboxes() == []


@pytest.mark.thorough_on_cluster
def test_two_evaluations_share_one_build_and_score_right(framework, write_task, debian, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {debian}\nENV TASK={framework.task}\nCOPY answer .\n")
    (tmp_path / "answer").write_text("forty-two")
    write_task(
        {"input": "echo $(id -un) $PWD $(cat answer given)", "target": "root / forty-two!", "files": {"given": "!"}},
        {"input": "cat answer", "target": "forty-three"},
    )

    outputs = [framework.output_of(each) for each in [framework.start(*EVAL, "--log-level", "info") for _ in "ab"]]

    assert scores(tmp_path) == [["C", "I"]] * 2
    assert "".join(outputs).count("Building ") == len(framework.snapshots()) == 1
    assert framework.sandboxes() == []


@pytest.mark.thorough_on_cluster
def test_a_compose_file_and_inspects_own_tools_work(framework, debian, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {debian}\nARG WORD\nENV TASK={framework.task} BUILT=$WORD\nRUN useradd -m app\n"
    )
    service = {
        "build": {"context": ".", "args": {"WORD": "built"}},
        "command": "sh -c 'echo $$LEVEL > started; exec sleep 600'",
        "healthcheck": {"test": ["CMD", "test", "-s", "started"], "interval": "100ms", "retries": 300},
        "environment": {"LEVEL": "${SAMPLE_METADATA_LEVEL}"},
        "working_dir": "/home/app",
        "user": "app",
        "cpus": 64,
        "mem_limit": "400m",
    }
    (tmp_path / "compose.yaml").write_text(json.dumps({"services": {"default": service}}))

    assert 'gets 1, the most that the template "python" allows' in " ".join(framework.run("inspect_tools.py").split())


@pytest.mark.thorough_on_cluster
@pytest.mark.parametrize("moment", ["create", "command"])
def test_an_interrupted_evaluation_leaves_no_sandbox(framework, write_task, moment):
    write_task(*[{"input": "touch /tmp/busy; sleep 600"}] * 3)
    evaluation = framework.start(*EVAL)
    wait_until(framework.sandboxes if moment == "create" else lambda: is_busy(framework), f"a {moment}", timeout=60)

    evaluation.send_signal(signal.SIGINT)

    assert "interrupted" in evaluation.communicate()[0]
    wait_until(lambda: not framework.sandboxes(), "the sandboxes to go")


@pytest.mark.thorough_on_cluster
def test_a_sandbox_lives_as_long_as_its_evaluation(framework, write_task):
    write_task({"input": "touch /tmp/busy; sleep 600"})
    evaluation = framework.start(*EVAL, LEASE="6")
    wait_until(lambda: is_busy(framework), "a command", timeout=60)
    [box] = framework.sandboxes()
    first = wait_until(lambda: (ttl := box.refresh().ttl_seconds) < 600 and ttl, "the lease")
    wait_until(lambda: box.refresh().ttl_seconds > first, "a renewal")

    evaluation.kill()

    wait_until(lambda: not framework.sandboxes(), "the lease to end")


@pytest.mark.thorough_on_cluster
def test_sandboxes_that_are_kept_go_with_inspects_cleanup_command(framework, write_task, box):
    write_task({"input": "touch /tmp/busy"})

    output = framework.run(*EVAL, "--no-sandbox-cleanup")

    [kept] = framework.sandboxes()
    assert kept.name in output
    assert (kept.info.ttl_seconds, kept.info.network.allow, is_busy(framework)) == (None, [], True)
    with kept.fork() as copy:
        assert f"Deleted {kept.name}" in framework.run("inspect", "sandbox", "cleanup", "sandlot")
        assert copy.files.exists("/tmp/busy")
    wait_until(lambda: not framework.sandboxes(), "the sandbox to go")
    assert box.exec("true").ok


class TestAStrictGateway:
    @pytest.fixture
    def gateway(self, sandlot_home, tmp_path, monkeypatch):
        """It has a home of its own, so that no other gateway reads its template."""
        (home := tmp_path / "home").joinpath("templates").mkdir(parents=True)
        (home / "templates/strict.yaml").write_text("spec: {image: python, allowRoot: false}")
        for name in ("runtimes", "guests"):
            (sandlot_home / name).mkdir(exist_ok=True)
            for entry in (name, f"{name}.lock"):
                (home / entry).symlink_to(sandlot_home / entry)
        monkeypatch.setenv("SANDLOT_HOME", str(home))
        monkeypatch.setenv("SANDLOT_LIMITS", "sandboxes=1")
        with serve(tmp_path) as gateway:
            yield gateway

    def test_samples_wait_their_turn_and_run_without_root(self, framework, write_task, tmp_path):
        sample = {"input": "echo $(id -u) $PWD $(cat given)", "target": "1000 /workspace !", "files": {"given": "!"}}
        write_task(sample, sample, sample)

        framework.run(*EVAL, SANDLOT_INSPECT_TEMPLATE="strict")

        assert scores(tmp_path) == [["C"] * 3]
