"""Learn whether a runsc works on this machine, and on which platform, by starting a sandbox with it."""

import hashlib
import json
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from sandlot.errors import SetupError
from sandlot.home import home
from sandlot_operator.machines.local.bundle import GUEST_SOCKET, USER_ID, Bundle
from sandlot_operator.machines.local.gvisor.runsc import Runsc, end_leftovers, new_container_id

_FIRST_WITH_DISK_LIMIT = "20231023"
# On systrap, a build from before this day spends about 5% of a core on each idle sandbox.
_FIRST_WITH_QUIET_SYSTRAP = "20260616"
_NEWER_FLAGS = {
    "gofer-network-namespace": "new",  # Otherwise runsc as root keeps it, as a mount that outlives the sandbox.
    "signal-unkillable-policy": "linux",  # As on Linux, no process in the sandbox can kill or stop the first.
}
_TRIAL_SECONDS = 60
_TRIAL_DISK = 1024 * 1024
_TRIAL = f"""
import os, socket
socket.socket(socket.AF_UNIX).bind({GUEST_SOCKET!r})
os.setgid({USER_ID}); os.setuid({USER_ID})
try:
    with open("/workspace/trial", "wb") as file:
        file.write(bytes({2 * _TRIAL_DISK}))
except OSError as error:
    print(error.strerror)
"""


class NoSandboxError(SetupError):
    """The program runs and is recent enough, but starts no sandbox. The machine may be the cause."""


def checked_by_trial(path: Path, runtime: Path, guest: Path) -> Runsc:
    """A pass is remembered until the binary, the user or the boot changes. A failure may be fixed at any time."""
    file = path.stat()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    identity = [file.st_ino, file.st_size, file.st_mtime_ns, os.geteuid(), boot, _NEWER_FLAGS]
    record = home() / "trials" / hashlib.sha256(bytes(path)).hexdigest()[:16]
    with suppress(FileNotFoundError, ValueError):
        known, version, platform, flags = json.loads(record.read_text())
        if known == identity:
            return Runsc(path, version, platform, tuple(flags))
    runsc = _on_first_platform(path, runtime, guest)
    record.parent.mkdir(exist_ok=True)
    record.write_text(json.dumps([identity, runsc.version, runsc.platform, runsc.flags]))
    return runsc


def _on_first_platform(path: Path, runtime: Path, guest: Path) -> Runsc:
    version = _run([str(path), "--version"]).stdout.partition("\n")[0].removeprefix("runsc version ")
    if _predates(version, _FIRST_WITH_DISK_LIMIT):
        raise SetupError(f"version {version} is too old to limit a sandbox's disk.")
    known = _run([str(path), "flags"])
    flags = tuple(f"--{name}={value}" for name, value in _NEWER_FLAGS.items() if name in known.stdout + known.stderr)
    failures = []
    for platform in ("ptrace", "systrap") if _predates(version, _FIRST_WITH_QUIET_SYSTRAP) else ("systrap", "ptrace"):
        try:
            _try(runsc := Runsc(path, version, platform, flags), runtime, guest)
        except SetupError as error:
            failures.append(error)
        else:
            return runsc
    raise failures[0]


def _predates(version: str, day: str) -> bool:
    """Upstream's, Debian's and Go's versions all hold the date. One with none is taken for a recent build."""
    date = re.search(r"(?<!\d)20\d{6}", version)
    return bool(date and date[0] < day)


def _try(runsc: Runsc, runtime: Path, guest: Path) -> None:
    bundle = Bundle(home() / "trials/bundle")
    end_leftovers(bundle)
    bundle.remove()
    try:
        bundle.write(runtime, guest, ["python3", "-I", "-S", "-c", _TRIAL], {}, _TRIAL_DISK)
        printed = _run(runsc.run_command(bundle, new_container_id()), NoSandboxError).stdout
        if not bundle.socket.is_socket():
            raise SetupError("a socket made in its sandbox did not appear on the host.")
        if "No space left" not in printed:
            raise SetupError("it is too old to limit a sandbox's disk.")
    finally:
        end_leftovers(bundle)
        bundle.remove()


def _run(command: list[str], failure: type[SetupError] = SetupError) -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(command, env={}, input="", capture_output=True, errors="replace", timeout=_TRIAL_SECONDS)
    except OSError as error:
        raise SetupError(f"{error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise failure(f"it did not finish in {_TRIAL_SECONDS} s.") from None
    if done.returncode:
        raise failure(done.stderr.strip()[-500:] or f"it exited with status {done.returncode}.")
    return done
