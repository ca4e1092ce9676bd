"""Which gateway to talk to: the one that is named, or else this user's own, started on demand."""

import os
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass, field

from sandlot.errors import AuthenticationError, SetupError
from sandlot.home import home, local_key, socket_path

LOCAL_SOCKET = "gateway.sock"
OWNER_HEADER = "Sandlot-Owner-Pid"

_starting = threading.Lock()


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key: str = field(repr=False)
    socket: str | None = None

    @classmethod
    def find(cls, url: str | None = None, api_key: str | None = None) -> "Endpoint":
        url = (url or os.environ.get("SANDLOT_URL", "")).strip()
        if not url:
            require_linux("Without SANDLOT_URL, Sandlot runs sandboxes on this machine, which")
            return cls("http://localhost", local_key(), socket_path(home(), LOCAL_SOCKET))
        if not url.startswith(("http://", "https://")):
            raise SetupError(f"The gateway's URL must start with http:// or https://, and it is {url!r}.")
        api_key = (api_key or os.environ.get("SANDLOT_API_KEY", "")).strip()
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise AuthenticationError(f"{url} needs an API key. Set SANDLOT_API_KEY, or pass api_key.")
        return cls(url.rstrip("/"), api_key)

    def may_be_up(self) -> bool:
        """False only for a local gateway that is not running."""
        if not self.socket:
            return True
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def start(self) -> None:
        """Return once the local socket takes connections. A first set-up reports its progress on stderr."""
        with _starting:
            if not self.may_be_up():
                _start_local_gateway()


def require_linux(what: str) -> None:
    if sys.platform != "linux":
        raise SetupError(
            f"{what} needs Linux. Set SANDLOT_URL and SANDLOT_API_KEY to use a gateway. "
            "Sandlot's container image runs one on this machine, under Docker."
        )


def _start_local_gateway() -> None:
    command = [sys.executable, "-P", "-m", "sandlot_cli.servers.user_gateway"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise SetupError(done.stdout.strip() or f"The local gateway did not start (exit status {done.returncode}).")
