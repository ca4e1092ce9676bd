"""Ask systemd whether it has delegated a cgroup, and for a scope that it delegates."""

import os
import secrets
import subprocess
import time
from contextlib import suppress
from pathlib import Path

_SERVICE = "org.freedesktop.systemd1"
_WAIT_SECONDS = 20


def delegates(cgroup: Path) -> bool:
    """Whether it is that of a unit with Delegate=yes. Only the system's systemd marks those in the file system."""
    manager = "--user" if any(part.startswith("user@") for part in cgroup.parts) else "--system"
    shown = _output("systemctl", manager, "show", "--property=Delegate,ControlGroup", "--", cgroup.name)
    return set(shown.splitlines()) == {"Delegate=yes", f"ControlGroup={cgroup}"}


def enter_scope() -> str | None:
    """Move this process into a new scope of the user's systemd, or as root of the system's. None if it refuses."""
    name = f"sandlot-gateway-{secrets.token_hex(6)}.scope"
    properties = [
        ("Description", "s", "Sandlot's gateway and its sandboxes"),
        ("PIDs", "au", "1", str(os.getpid())),
        ("Delegate", "b", "true"),
        # Each sandbox takes dozens of threads. The limit on all of the user's tasks still applies.
        ("TasksMax", "t", str(2**64 - 1)),
        ("CollectMode", "s", "inactive-or-failed"),
    ]
    arguments = [name, "fail", str(len(properties)), *(word for one in properties for word in one), "0"]
    manager = [_SERVICE, "/org/freedesktop/systemd1", f"{_SERVICE}.Manager"]
    if not (reply := _busctl("call", *manager, "StartTransientUnit", "ssa(sv)a(sa(sv))", *arguments)):
        return None
    # The reply names a job, which is gone once the move has been made or has failed.
    job = reply.split('"')[1]
    deadline = time.monotonic() + _WAIT_SECONDS
    while _busctl("get-property", _SERVICE, job, f"{_SERVICE}.Job", "State") and time.monotonic() < deadline:
        time.sleep(0.01)
    return name


def _busctl(*arguments: str) -> str:
    return _output("busctl", "--user" if os.geteuid() else "--system", *arguments)


def _output(*command: str) -> str:
    """Nothing if it fails, as it does with no systemd or no user session."""
    # An MCP client starts its servers with few variables, and `su` keeps another user's.
    env = {"PATH": os.environ.get("PATH", os.defpath), "XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}"}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, env=env, input="", capture_output=True, text=True, timeout=_WAIT_SECONDS, check=True
        ).stdout
    return ""
