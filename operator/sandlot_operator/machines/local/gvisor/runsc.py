"""Build runsc's command lines, and clean up after one that was killed."""

import json
import os
import secrets
import shutil
import signal
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandlot.errors import SetupError
from sandlot_operator.machines.local.bundle import Bundle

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
    cores: tuple[int, ...] = ()
    """Those that it may run on, if not all."""

    def run_command(self, bundle: Bundle, container: str, cgroup_entrances: Sequence[Path] = ()) -> list[str]:
        """The sandbox ends when the thread that runs this command does, however that comes about."""
        tether = [_util_linux("setpriv"), "--pdeathsig", "KILL", "/bin/sh", "-c", _LAUNCH, "sandlot", str(os.getpid())]
        run = ["run", f"--bundle={bundle.folder}", f"--pid-file={bundle.pid_file}", container]
        pinned = [_util_linux("taskset"), "--cpu-list", ",".join(map(str, self.cores))] if self.cores else []
        return [*tether, *map(str, cgroup_entrances), "--", *pinned, *self._command(bundle), *run]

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


def end_fd_parking(bundle: Bundle) -> None:
    """End this helper while runsc is there to reap it. It would outlive runsc, and fall to an init that may never reap.

    It only speeds up the release of packet sockets and of KVM's files, and a local sandbox has neither.
    """
    with suppress(OSError, ValueError):
        kernel = int(bundle.pid_file.read_text())
        wanted = (b"runsc-fd-parkin", _name_and_parent(kernel)[1])  # Linux cuts the name short.
        # It starts just after the kernel.
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit() and int(name) > kernel):
            with suppress(OSError):
                if _name_and_parent(pid) == wanted:
                    os.kill(pid, signal.SIGKILL)
                    return


def _name_and_parent(pid: int) -> tuple[bytes, bytes]:
    name, _, rest = Path(f"/proc/{pid}/stat").read_bytes().partition(b"(")[2].rpartition(b")")
    return name, rest.split()[1]


def new_container_id() -> str:
    return f"sandlot-{secrets.token_hex(6)}"


def _util_linux(name: str) -> str:
    if path := shutil.which(name) or shutil.which(name, path=os.defpath):
        return os.path.abspath(path)
    raise SetupError(f"{name}, which starts each sandbox, is missing. Install util-linux.")
