"""Stopping `sandlot serve` saves its running sandboxes."""

import os
import signal
from contextlib import suppress

import e2b
import httpx
import pytest

from sandlot import Sandbox, SandboxGoneError
from support.fixtures.e2b import e2b_options
from support.fixtures.gateway import serve
from support.fixtures.home import has_exited, stop_user_gateway
from support.waiting import wait_until


def stop(gateway, number):
    os.kill(gateway.pid, number)
    wait_until(lambda: has_exited(gateway.pid), "sandlot serve to exit", 120)


def test_files_outlive_each_kind_of_stop(tmp_path):
    with serve(tmp_path) as gateway:
        for name in ("one", "two"):
            gateway.create(name=name, env={"NAME": name}).start("echo $NAME > note; sleep 600")
            wait_until(lambda name=name: Sandbox.connect(name, **gateway.access).exec("cat note").stdout, "the note")
        stop(gateway, signal.SIGTERM)
    for number, expected in [(signal.SIGINT, "one\n"), (signal.SIGHUP, "one\none\n")]:
        with serve(tmp_path) as gateway:
            box = Sandbox.connect("one", **gateway.access)
            assert (box.refresh().phase, box.refresh().reason) == ("Paused", "Stopped")
            assert box.exec("cat note; echo $NAME >> note").stdout == expected
            stop(gateway, number)
    with serve(tmp_path) as gateway:
        notes = [Sandbox.connect(name, **gateway.access).files.read_text("note") for name in ("one", "two")]
    assert notes == ["one\n" * 3, "two\n"]


def test_an_e2b_token_outlives_a_restart_but_not_the_key_that_made_it(tmp_path):
    with serve(tmp_path) as first:
        box = e2b.Sandbox.create("python", **e2b_options(first))
        box.files.write("note", "text")
        url, same_port = box.download_url("note"), ("--port", first.url.rpartition(":")[2])
    with serve(tmp_path, *same_port, api_key=first.api_key):
        assert (box.files.read("note"), httpx.get(url, trust_env=False).text) == ("text", "text")
    with serve(tmp_path, *same_port):
        assert httpx.get(url, trust_env=False).status_code == 401
        with pytest.raises(e2b.AuthenticationException, match="revoked"):
            box.files.read("note")


def test_a_save_that_is_cut_short_says_so(tmp_path):
    with serve(tmp_path) as gateway:
        gateway.create(name="lost")
        (gateway.state / "snapshots").mkdir(exist_ok=True)
        (gateway.state / "snapshots/local").write_text("A file where the store needs a folder.")
        os.kill(gateway.pid, signal.SIGTERM)
        wait_until(lambda: '"Pausing"' in (gateway.state / "audit.log").read_text(), "the save to begin")
        stop(gateway, signal.SIGTERM)
    with serve(tmp_path) as gateway, pytest.raises(SandboxGoneError, match=r"stopped\. Its files could not be saved"):
        wait_until(lambda: not Sandbox.connect("lost", **gateway.access).exec("true"), "it to fail")


def test_the_sandbox_of_a_single_run_is_not_saved(tmp_path):
    with serve(tmp_path) as gateway:
        with suppress(httpx.TimeoutException):
            gateway.http.post("/run", json={"shell": "sleep 25"}, headers={"Idempotency-Key": "a"}, timeout=0.5)
        wait_until(lambda: any(box.refresh().phase == "Running" for box in Sandbox.list(**gateway.access)), "its start")
    assert "Pausing" not in (gateway.state / "audit.log").read_text()


def test_only_a_detached_sandbox_outlives_the_users_gateway(sandlot_home):
    with Sandbox.create(detach=True) as detached, Sandbox.create() as owned:
        detached.files.write("note", "kept")
        stop_user_gateway(sandlot_home)
        assert detached.files.read_text("note") == "kept"
        wait_until(lambda: owned.refresh().phase == "Failed", "the other to fail")
