"""A local sandbox that has stopped answering ends by itself. cluster/test_frozen_pods.py has the cluster's turn."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sandlot import SandboxGoneError
from support.home import has_exited
from support.kernels import kernel_of
from support.waiting import wait_until


def container_of(gateway, box):
    with closing(sqlite3.connect(gateway.state / "state.sqlite")) as state:
        (body,) = state.execute("SELECT body FROM objects WHERE kind = 'Sandbox' AND name = ?", [box.name]).fetchone()
    return Path(json.loads(body)["status"]["pod"]["address"]).stem


def test_a_frozen_kernel_or_guest_fails_its_sandbox_and_a_busy_one_runs_on(local_gateway):
    create = local_gateway.create
    with create() as frozen, create() as stopped, create(resources={"cpu": "100m"}) as busy:
        busy.start("for _ in $(seq 8); do (while :; do :; done) & done; wait", timeout=280)
        stopped.start("sleep 1; kill -STOP 1")
        kernel = kernel_of(container_of(local_gateway, frozen))
        os.kill(kernel, signal.SIGSTOP)
        for box in (frozen, stopped):
            wait_until(lambda box=box: box.refresh().phase == "Failed", "it to fail", 200)
            assert box.info.reason == "Unresponsive"
            with pytest.raises(SandboxGoneError, match="stopped answering"):
                box.exec("true")
        wait_until(lambda: has_exited(kernel), "its kernel to end")
        assert busy.exec("echo alive").stdout == "alive\n"
