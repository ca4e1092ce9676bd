"""Find a runsc that works on this machine, by trying it, and build its command lines."""

import hashlib
import json
import logging
import os
import re
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandlot.errors import SetupError
from sandlot.home import home, locked
from sandlot_operator.machines.local import debian
from sandlot_operator.machines.local.bundle import GUEST_SOCKET, USER_ID, Bundle
from sandlot_operator.machines.local.old_builds import PARTIAL

# By default, runsc as root keeps its gofers' network namespace as a mount that outlives the sandbox.
_NO_MOUNT = "-gofer-network-namespace"
_TRIAL_SECONDS = 60
_TRIAL_DISK = 1024 * 1024
_log = logging.getLogger(__name__)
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
_HOW_TO_INSTALL = "Install a recent gVisor (https://gvisor.dev/docs/user_guide/install/) and put runsc on PATH."
_WITHOUT_ROOT = (
    "Without root, it needs user namespaces: see the sysctls user.max_user_namespaces, "
    "kernel.unprivileged_userns_clone and kernel.apparmor_restrict_unprivileged_userns."
)
# The parent may have died before setpriv asked for the signal, so the shell looks once more.
_LAUNCH = """
[ "$PPID" = "$1" ] || exit 1
shift
while [ "$1" != -- ]; do echo 0 >"$1" || exit 1; shift; done
shift
exec "$@"
"""


@dataclass(frozen=True)
class Runsc:
    path: Path
    version: str
    platform: str
    flags: tuple[str, ...] = ()
    """Those that only some releases know."""

    def run_command(self, bundle: Bundle, container: str, cgroup_entrances: Sequence[Path] = ()) -> list[str]:
        """The sandbox ends when the thread that runs this command does, however that comes about."""
        tether = [_setpriv(), "--pdeathsig", "KILL", "/bin/sh", "-c", _LAUNCH, "sandlot", str(os.getpid())]
        run = ["run", f"--bundle={bundle.folder}", f"--pid-file={bundle.pid_file}", container]
        return [*tether, *map(str, cgroup_entrances), "--", *self._command(bundle), *run]

    def _command(self, bundle: Bundle) -> list[str]:
        isolation = ["--network=none", "--host-uds=all", "--overlay2=none", f"--platform={self.platform}"]
        rootless = ["--rootless"] if os.geteuid() else []
        return [str(self.path), f"--root={bundle.state}", "--ignore-cgroups", *isolation, *rootless, *self.flags]


def end_leftovers(bundle: Bundle) -> None:
    """Clean up after a runsc that was killed. `runsc delete` would signal recorded pids that others may have by now."""
    mark = b"\0--root=" + bytes(bundle.state) + b"\0"
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark in command.read_bytes():
                os.kill(int(command.parent.name), signal.SIGKILL)
    # With a long bundle path, the control socket lies in a folder of the system's.
    for state in bundle.state.glob("*.state"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            Path(json.loads(state.read_text())["sandbox"]["controlSocketPath"]).unlink()


def find_runsc(runtime: Path, guest: Path) -> Runsc:
    """The first that passes a trial: the one on PATH, one fetched earlier, then Debian's."""
    failures: list[str] = []
    with locked("runsc"):
        trials = _Trials(runtime, guest)
        for path in _candidates(failures):
            try:
                return trials.passed(path)
            except SetupError as error:
                failures.append(f"{path}: {error}")
    advice = f"{_HOW_TO_INSTALL} {_WITHOUT_ROOT}" if os.geteuid() else _HOW_TO_INSTALL
    raise SetupError("\n  ".join([f"No runsc works here, so no sandbox can start. {advice}", *failures]))


def _setpriv() -> str:
    if path := shutil.which("setpriv") or shutil.which("setpriv", path=os.defpath):
        return os.path.abspath(path)
    raise SetupError("setpriv, which ends a sandbox with its gateway, is missing. Install util-linux.")


def _candidates(failures: list[str]) -> Iterator[Path]:
    if on_path := shutil.which("runsc"):
        yield Path(on_path).absolute()
    fetched = home() / "bin/runsc"
    if not fetched.exists():
        try:
            _fetch(fetched)
        except SetupError as error:
            failures.append(f"Debian's cannot be fetched: {error}")
            return
    yield fetched


def _fetch(target: Path) -> None:
    if not debian.has_apt():
        raise SetupError("that takes apt-get, dpkg-deb and tar.")
    _log.warning("sandlot: fetching gVisor into %s (first use only)", target.parent)
    work = target.with_name(PARTIAL)
    shutil.rmtree(work, ignore_errors=True)
    try:
        apt = debian.Apt(work)
        try:
            package = apt.backports().download("runsc")  # Debian 12's own is too old.
        except SetupError:
            package = apt.download("runsc")
        debian.unpack(package, work)
        (work / "usr/bin/runsc").rename(target)
    finally:
        shutil.rmtree(work, ignore_errors=True)


class _Trials:
    """A pass is remembered until the binary, the user or the boot changes. A failure may be mended at any time."""

    def __init__(self, runtime: Path, guest: Path) -> None:
        self._runtime = runtime
        self._guest = guest

    def passed(self, path: Path) -> Runsc:
        file = path.stat()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        identity = [file.st_ino, file.st_size, file.st_mtime_ns, os.geteuid(), boot]
        record = home() / "trials" / hashlib.sha256(bytes(path)).hexdigest()[:16]
        with suppress(FileNotFoundError, ValueError):
            known, version, platform, flags = json.loads(record.read_text())
            if known == identity:
                return Runsc(path, version, platform, tuple(flags))
        runsc = self._first_platform(path)
        record.parent.mkdir(exist_ok=True)
        record.write_text(json.dumps([identity, runsc.version, runsc.platform, runsc.flags]))
        return runsc

    def _first_platform(self, path: Path) -> Runsc:
        version = _output([str(path), "--version"]).partition("\n")[0].removeprefix("runsc version ")
        flags = (f"-{_NO_MOUNT}=new",) if _NO_MOUNT in _output([str(path), "flags"], with_errors=True) else ()
        failures = []
        for platform in _platforms(version):
            try:
                self._try(runsc := Runsc(path, version, platform, flags))
            except SetupError as error:
                failures.append(error)
            else:
                return runsc
        raise failures[0]

    def _try(self, runsc: Runsc) -> None:
        bundle = Bundle(home() / "trials/bundle")
        end_leftovers(bundle)
        bundle.remove()
        try:
            bundle.write(self._runtime, self._guest, ["python3", "-I", "-S", "-c", _TRIAL], {}, _TRIAL_DISK)
            printed = _output(runsc.run_command(bundle, new_container_id()))
            if not bundle.socket.is_socket():
                raise SetupError("a socket made in its sandbox did not appear on the host.")
            if "No space left" not in printed:
                raise SetupError("it is too old to limit a sandbox's disk.")
        finally:
            end_leftovers(bundle)
            bundle.remove()


def _platforms(version: str) -> tuple[str, ...]:
    """In Debian's build of 2024, an idle sandbox on systrap burns 5% of a core."""
    is_old = re.search(r"(?<!\d)202[0-4]\d{4}", version)
    return ("ptrace", "systrap") if is_old else ("systrap", "ptrace")


def new_container_id() -> str:
    return f"sandlot-{secrets.token_hex(6)}"


def _output(command: list[str], *, with_errors: bool = False) -> str:
    try:
        done = subprocess.run(command, env={}, input="", capture_output=True, errors="replace", timeout=_TRIAL_SECONDS)
    except OSError as error:
        raise SetupError(f"{error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise SetupError(f"it did not finish in {_TRIAL_SECONDS} s.") from None
    if done.returncode:
        raise SetupError(done.stderr.strip()[-500:] or f"it exited with status {done.returncode}.")
    return done.stdout + done.stderr if with_errors else done.stdout
