"""The `sandlot_home` fixture, which keeps every test away from the developer's own state and gateway."""

import os
import signal
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pytest

from support.programs import program
from support.waiting import wait_until


def user_gateway_pid(home: Path) -> int | None:
    """The per-user gateway of that SANDLOT_HOME, if it runs."""
    with suppress(OSError, ValueError):
        pid = int((home / "gateway.pid").read_text())
        # A stale file may name a number that another program has by now.
        if b"sandlot" in Path(f"/proc/{pid}/cmdline").read_bytes():
            return pid
    return None


def stop_user_gateway(home: Path) -> None:
    if pid := user_gateway_pid(home):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: has_exited(pid), "the per-user gateway to exit")


def has_exited(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@pytest.fixture(scope="session", autouse=True)
def sandlot_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """SANDLOT_TEST_HOME names a folder to use again, which saves setting up the runtime."""
    home = Path(os.environ.get("SANDLOT_TEST_HOME") or tmp_path_factory.mktemp("home")).absolute()
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("SANDLOT_GVISOR_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("SANDLOT_HOME", str(home))
        patch.setenv("PATH", str(Path(program("runsc")).parent), prepend=os.pathsep)
        patch.delenv("SANDLOT_URL", raising=False)
        patch.delenv("SANDLOT_API_KEY", raising=False)
        yield home
    stop_user_gateway(home)
