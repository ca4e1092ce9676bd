"""A local sandbox that has stopped answering ends by itself. cluster/test_frozen_pods.py tests that on a cluster."""

import os
import signal

import pytest

from sandlot import SandboxGoneError
from support.fixtures.home import has_exited
from support.kernels import local_kernel_of
from support.waiting import wait_until


def test_a_frozen_kernel_fails_its_sandbox_and_a_busy_one_runs_on(local_gateway):
    create = local_gateway.create
    with create() as frozen, create(resources={"cpu": "100m"}) as busy:
        busy.start("for _ in $(seq 8); do (while :; do :; done) & done; wait", timeout=280)
        kernel = local_kernel_of(local_gateway.state, frozen.name)
        os.kill(kernel, signal.SIGSTOP)
        wait_until(lambda: frozen.refresh().phase == "Failed", "it to fail", 200)
        assert frozen.info.reason == "Unresponsive"
        with pytest.raises(SandboxGoneError, match="stopped answering"):
            frozen.exec("true")
        wait_until(lambda: has_exited(kernel), "its kernel to end")
        assert busy.exec("echo alive").stdout == "alive\n"
