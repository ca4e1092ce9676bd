"""The gateway that the SDK starts on demand: one for each user, on a Unix socket, until it has been idle for a while.

`python -m sandlot_cli.servers.user_gateway` returns once the gateway has started. If it cannot start, it prints why on
stdout and exits with 1.
"""

import asyncio
import os
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sandlot.endpoint import LOCAL_SOCKET
from sandlot.errors import SandlotError
from sandlot.home import home, local_key, locked, socket_path
from sandlot_cli.servers.local_fleet import NAMESPACE, local_fleet, lock_state_folder
from sandlot_cli.servers.logs import log_to_stderr
from sandlot_cli.servers.preview_options import DOMAIN_VARIABLE
from sandlot_core.resources.lifecycle import State, state_of
from sandlot_core.resources.objects import SANDBOX
from sandlot_gateway.app import create_app, create_previews
from sandlot_gateway.auth.context import Fleet
from sandlot_gateway.previews.hosts import parse_domain
from sandlot_gateway.server.listener import Server, by_listener, listen
from sandlot_operator.machines.local.host import Host, prepare_host
from sandlot_protocol.tasks import spawn

_IDLE_SECONDS = 300
_MAX_LOG_BYTES = 1024 * 1024
_PATH_VARIABLES = """
    SANDLOT_HOME SANDLOT_PROXY_CA SANDLOT_SNAPSHOTS DOCKER_CONFIG GOOGLE_APPLICATION_CREDENTIALS NETRC
    NODE_EXTRA_CA_CERTS PIP_CERT PIP_CONFIG_FILE REQUESTS_CA_BUNDLE SSL_CERT_FILE UV_CONFIG_FILE npm_config_userconfig
"""


def main() -> None:
    folder = home()
    address = socket_path(folder, LOCAL_SOCKET)
    with locked("gateway"):
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address) == 0:
                return
        preview_domain = parse_domain(os.environ.get(DOMAIN_VARIABLE, ""))
        host = prepare_host()
        lock_state_folder(folder / "user", wait=True)  # The last one may still be stopping.
        listener = _listen(folder / LOCAL_SOCKET, address)
        reader, writer = os.pipe()
        if pid := os.fork():
            os.close(writer)
            (folder / "gateway.pid").write_text(f"{pid}\n")
            with open(reader) as report:
                print(failure := report.read(), end="", flush=True)
            os._exit(1 if failure else 0)
    os.close(reader)
    with open(writer, "w") as report:
        _detach(folder / "gateway.log")
        try:
            asyncio.run(_serve(host, folder, listener, preview_domain, on_started=report.close))
        except SandlotError as error:
            if not report.closed:
                listener.close()  # So that the next try starts a gateway, and does not reach this one.
                report.write(str(error))
            raise


def _listen(path: Path, address: str) -> socket.socket:
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    before = os.umask(0o177)
    listener.bind(address)
    os.umask(before)
    listener.listen(2048)
    return listener


def _detach(log: Path) -> None:
    os.setsid()
    for name in _PATH_VARIABLES.split():
        if (path := os.environ.get(name)) and "://" not in path:
            os.environ[name] = os.path.abspath(os.path.expanduser(path))
    os.chdir("/")
    overgrown = log.exists() and log.stat().st_size > _MAX_LOG_BYTES
    with open(log, "w" if overgrown else "a") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    log_to_stderr()


async def _serve(
    host: Host, folder: Path, listener: socket.socket, preview_domain: str, on_started: Callable[[], None]
) -> None:
    async with local_fleet(host, folder / "user", local_key(), shares_processes=True) as fleet:
        # Browsers and CDP clients cannot use the Unix socket. These need a key or a ticket, like any gateway.
        api, previews = listen("127.0.0.1", 0), listen("127.0.0.1", 0)
        fleet = replace(
            fleet,
            tcp_url=f"http://127.0.0.1:{api.getsockname()[1]}",
            previews=f":{previews.getsockname()[1]}",
            preview_domain=preview_domain,
        )
        server = Server(by_listener(create_app(fleet), create_previews(fleet), previews), drain_seconds=2)
        spawn("idle exit", _exit_when_idle(server, fleet, folder / LOCAL_SOCKET))
        on_started()
        await server.serve([listener, api, previews])


async def _exit_when_idle(server: Server, fleet: Fleet, socket_file: Path) -> None:
    busy_at, requests = time.monotonic(), 0
    # With its socket gone nobody can reach it, as when SANDLOT_HOME has been deleted.
    while time.monotonic() < busy_at + _IDLE_SECONDS and socket_file.exists():
        await asyncio.sleep(1)
        # A paused one counts: its tickets name this process's ports, and its ttlSeconds run on.
        alive = any(state_of(sandbox) is not State.FAILED for sandbox in fleet.store.cache.all(SANDBOX, NAMESPACE))
        if alive or requests != server.server_state.total_requests:
            busy_at, requests = time.monotonic(), server.server_state.total_requests
    server.should_exit = True


if __name__ == "__main__":
    try:
        main()
    except SandlotError as error:
        print(error)
        sys.exit(1)
