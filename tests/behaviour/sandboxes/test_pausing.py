"""Pause, resume and fork."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import sync_playwright

from sandlot import Sandbox, SandboxStartError
from support.fixtures.gateway import SANDLOT
from support.processes import is_running
from support.replies import problem, success
from support.trees import make_tree, tree_of
from support.waiting import wait_until


@pytest.fixture
def machines_of(request, gateway):
    """Its pods, or its folders on this machine."""

    def count(box):
        if gateway.fleet == "cluster":
            selector = f"--selector=sandlot.dev/sandbox={box.name}"
            return len(request.getfixturevalue("cluster").kubectl("get", "pods", selector, "-o", "name").stdout.split())
        query = "SELECT count(*) FROM objects WHERE kind = 'Machine' AND body LIKE ?"
        with closing(sqlite3.connect(gateway.state / "state.sqlite")) as state:
            return state.execute(query, [f'%"sandlot.dev/sandbox": "{box.name}"%']).fetchone()[0]

    return count


def stays_running(box, seconds):
    """Nothing shows that a thing has not happened but waiting."""
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        assert box.refresh().phase == "Running"
        time.sleep(0.2)


@pytest.mark.parametrize(("megabytes", "forks"), [(8, 2), pytest.param(200, 5, marks=pytest.mark.thorough)])
def test_a_call_wakes_it_with_the_same_files_and_forks_diverge(gateway, world, machines_of, megabytes, forks):
    with gateway.create(network={"packages": True}, env={"MODE": "kept"}) as box, ExitStack() as stack:
        box.venv_install("data", ["six"], quiet=True)
        make_tree(box, megabytes)
        box.start("sleep 3020")
        box.files.write("/tmp/passing", "")
        before = tree_of(box)
        assert machines_of(box) == 1

        assert (box.pause().phase, box.info.reason) == ("Paused", "Paused")
        wait_until(lambda: machines_of(box) == 0, "its pod to go")
        wait_until(lambda: Sandbox.connect(box.name, **gateway.access).info.phase == "Paused", "any replica to show it")

        assert tree_of(box) == before
        assert (is_running(box, "^sleep 3020"), box.files.exists("/tmp/passing")) == (False, False)
        assert box.exec("chmod 400 tree/unreadable; cat tree/unreadable; echo $MODE").stdout == "unreadablekept\n"

        before = tree_of(box)
        with ThreadPoolExecutor(forks) as threads:
            children = [stack.enter_context(each) for each in threads.map(lambda _: box.fork(), range(forks))]
        assert tree_of(children[-1]) == before
        for child in children:
            assert child.exec(
                f"echo {child.name} >> tree/script; rm tree/random; python -c 'import six'", venv="data"
            ).ok
        assert [child.files.read_text("tree/hard") for child in children] == [
            f"script{each.name}\n" for each in children
        ]
        assert tree_of(box) == before


@pytest.mark.thorough_on_cluster
def test_it_pauses_only_when_idle_and_no_run_is_made_again(gateway):
    with gateway.create(idle_seconds=2) as box:
        path, once = f"/sandboxes/{box.name}", {"headers": {"Idempotency-Key": "once"}, "json": {"shell": "echo >> n"}}
        with box.terminal():
            success(gateway.http.post(f"{path}/exec", **once))
            box.python("kept = 1", session="idle")
            stays_running(box, 4)
            box.exec("(until [ -e go ]; do sleep 0.2; done) >/dev/null 2>&1 &")
        stays_running(box, 4)
        box.files.write("go", "")
        wait_until(lambda: box.refresh().phase == "Paused", "it to be idle")
        assert box.info.reason == "Idle"

        name = success(gateway.http.post("/executions", json={"sandbox": box.name, "shell": "wc -l < n"}), 201)["name"]
        assert success(gateway.http.get(f"/executions/{name}?wait=100"))["outcome"]["stdout"] == "1\n"
        problem(gateway.http.post(f"{path}/exec", **once), 409, "run_forgotten")
        assert box.python("kept", session="idle").error.type == "NameError"


def test_a_call_in_flight_is_lost_and_a_paused_one_is_forked_without_waking(gateway, fresh_box):
    box = fresh_box
    with ThreadPoolExecutor() as threads:
        call = threads.submit(box.exec, "echo parent > note; sleep 3021")
        wait_until(lambda: is_running(box, "^sleep 3021"), "the call to begin")
        box.pause()
        assert (call.result().status, "paused" in call.result().error.message) == ("lost", True)
    assert box.pause().phase == "Paused"

    made = success(
        gateway.http.post("/sandboxes", json={"from": box.name, "paused": True, "env": {"WHO": "child"}}), 201
    )
    assert (made["phase"], box.refresh().phase) == ("Paused", "Paused")
    box.delete()
    child = Sandbox.connect(made["name"], **gateway.access)
    assert child.resume().phase == child.resume().phase == "Running"
    assert child.exec("cat note; echo $WHO").stdout == "parent\nchild\n"
    child.delete()


def test_a_fork_that_cannot_start_says_why(gateway, box):
    assert "absent" in problem(gateway.http.post("/sandboxes", json={"from": "absent"}), 422, "sandbox_cannot_start")
    problem(gateway.http.post("/sandboxes/absent/fork"), 404, "sandbox_not_found")
    problem(gateway.http.post(f"/sandboxes/{box.name}/fork", json={"colour": "red"}), 422, "invalid_request")


def test_the_commands_and_a_fork_too_small_for_the_files(local_gateway):
    def sandlot(*args):
        return subprocess.check_output([SANDLOT, *args], env=local_gateway.env, text=True)

    with local_gateway.create() as box:
        box.exec("head -c 4M /dev/urandom > note")
        sandlot("pause", box.name)
        with pytest.raises(SandboxStartError, match="RestoreFailed"):
            box.fork(resources={"disk": "2Mi"})
        child = Sandbox.connect(sandlot("fork", box.name).strip(), **local_gateway.access)
        sandlot("resume", box.name)
        assert (box.refresh().phase, child.files.read("note")) == ("Running", box.files.read("note"))
        child.delete()


@pytest.mark.thorough
def test_the_browsers_profile_survives(gateway):
    def cookies(box, *added):
        with sync_playwright() as playwright:
            context = playwright.chromium.connect_over_cdp(box.url("cdp"), timeout=120_000).contexts[0]
            context.add_cookies(list(added))
            return [cookie["value"] for cookie in context.cookies()]

    with gateway.create(template="browser", idle_seconds=15, wait=200) as box:
        cookie = {"name": "session", "value": "signed in", "url": "https://example.com", "expires": time.time() + 9999}
        assert cookies(box, cookie) == ["signed in"]
        wait_until(lambda: box.refresh().phase == "Paused", "an open browser to count as idle", 120)
        assert cookies(box) == ["signed in"]


def test_a_folder_that_its_owner_closed_is_copied_and_stays_closed(fresh_box):
    fresh_box.exec("mkdir closed; echo kept > closed/file; chmod 000 closed")
    with fresh_box.fork() as fork:
        for box in (fresh_box, fork):
            assert box.exec("stat -c %a closed; chmod 700 closed; cat closed/file").stdout == "0\nkept\n"
