"""The local fleet against runsc alone."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.figures import SANDLOT, Figure
from benchmarks.trial import Trial, factors, timed
from benchmarks.waiting import wait_until
from sandlot import pybox
from sandlot.endpoint import Endpoint
from sandlot.home import home
from sandlot_operator.machines.local.bundle import Bundle
from sandlot_operator.machines.local.gvisor.runsc import end_leftovers, new_container_id
from sandlot_operator.machines.local.host import Host, prepare_host

_RUNSC = "runsc run"
_DISK_BYTES = 64 * 1024 * 1024


def measure(trial: Trial) -> list[Figure]:
    host = prepare_host()
    trial.keep(_local_gateway())
    folder = Path(trial.keep(tempfile.TemporaryDirectory(prefix="runsc-", dir=home())))

    def sandlot() -> float:
        a, b = factors()
        seconds, result = timed(lambda: pybox.execute("result = a * b", {"a": a, "b": b}, {"fast_mode": False}))
        trial.check(result, a * b)
        return seconds

    def runsc() -> float:
        a, b = factors()
        seconds, printed = _run_directly(host, folder, f"print({a} * {b})")
        trial.check(printed, f"{a * b}\n")
        return seconds

    times = trial.take_turns({SANDLOT: sandlot, _RUNSC: runsc}, rounds=2, calls=8, pause=1, lead_in=True)
    return [
        Figure("pybox.execute in safe mode, on the local fleet, calls a second apart", times).faster_than(_RUNSC, 5)
    ]


def _run_directly(host: Host, folder: Path, code: str) -> tuple[float, str]:
    """With the fleet's root, mounts and flags. It has no cgroup, and writing its bundle is not counted."""
    container = new_container_id()
    bundle = Bundle(folder / container)
    bundle.write(host.runtime, host.guest, ["python3", "-c", code], {}, _DISK_BYTES)
    launch = host.runsc.run_command(bundle, container)
    command = launch[launch.index(str(host.runsc.path)) :]
    try:
        return timed(lambda: subprocess.check_output(command, stdin=subprocess.DEVNULL, env={}, text=True, timeout=60))
    finally:
        end_leftovers(bundle)
        bundle.remove()


@contextmanager
def _local_gateway() -> Iterator[None]:
    """Pybox's API takes no URL, so the variable goes. A gateway that was running already is left running."""
    url = os.environ.pop("SANDLOT_URL")
    try:
        endpoint = Endpoint.find()
        if endpoint.may_be_up():
            yield
            return
        endpoint.start()
        pid = int((home() / "gateway.pid").read_text())
        try:
            yield
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            wait_until(lambda: not endpoint.may_be_up(), "the local gateway to stop")
    finally:
        os.environ["SANDLOT_URL"] = url
