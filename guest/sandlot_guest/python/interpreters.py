"""Where a Python worker comes from: a fork server whose interpreter started as the call's would, or a new one."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sandlot_guest.files import paths
from sandlot_guest.processes import bootstrap
from sandlot_guest.processes.children import Child, Children
from sandlot_guest.python import orders
from sandlot_guest.python.fork_client import ForkClient
from sandlot_guest.python.orders import Order

USER_BASE = f"{paths.HOME}/.local"
# An interpreter reads these once, as it starts, so one that was started without them is of no use.
_STARTUP_PREFIXES = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "HOME")
_SITE_PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
# A reply gets this much of a head start on the next fork.
_PREPARE_SECONDS = 0.003


class Interpreters:
    """There is a fork server for the image's Python, and one for the environment that was last used."""

    def __init__(self, children: Children, preload: Sequence[str]) -> None:
        self._children = children
        self._preload = preload
        self._env: Mapping[str, str] = {}
        self._servers: dict[str | None, tuple[ForkClient, object]] = {}
        self._first: ForkClient | None = None
        self._last_venv: str | None = None
        self._spare_was_taken = False

    @property
    def tags(self) -> set[int]:
        return {server.tag for server, _ in self._servers.values()}

    def set_env(self, env: Mapping[str, str]) -> None:
        """The sandbox's variables. A server never starts with those of one call."""
        self._env = env
        self._prepare()

    async def first_loaded(self) -> str | None:
        """Wait until the first server has imported the template's modules; return why it could not."""
        problem = await asyncio.shield(self._first.loaded) if self._first else None
        return problem if self._preload else None

    def prepare_soon(self) -> None:
        """After a run, replace the spare that it took."""
        if self._spare_was_taken:
            self._spare_was_taken = False
            asyncio.get_running_loop().call_later(_PREPARE_SECONDS, self._prepare)

    def run(self, order: Order, venv: str | None) -> Child:
        return self._worker(order["env"], venv).order(orders.line(order), last=False)

    def start_module(self, module: str, env: Mapping[str, str], venv: str | None) -> Child:
        """A worker that runs the `main` of one of the guest's modules, and speaks before it reads more orders."""
        order = {"module": f"sandlot_guest.{module}", "env": env}
        return self._worker(env, venv).order(orders.line(order), last=False)

    def start_new_interpreter(self, module: str, env: Mapping[str, str], venv: str | None) -> Child:
        """A new interpreter that runs the `main` of one of the guest's modules."""
        return self._children.start(_command(module, venv), env, "/", worker=True)

    def _worker(self, env: Mapping[str, str], venv: str | None) -> Child:
        self._last_venv, self._spare_was_taken = venv, True
        server = self._matching_server(env, venv)
        return (server and server.take()) or self.start_new_interpreter("python.worker", env, venv)

    def _matching_server(self, env: Mapping[str, str], venv: str | None) -> ForkClient | None:
        server, startup = self._servers.get(venv, (None, None))
        return server if server and server.alive and startup == _startup(env, venv) else None

    def _prepare(self) -> None:
        venv = self._last_venv
        if not (server := self._matching_server(self._env, venv)):
            for outdated in [other for other in self._servers if other == venv or (venv and other)]:
                self._servers.pop(outdated)[0].retire()
            if self._children.at_limit():
                return
            with suppress(OSError):  # The next Python run starts its own interpreter, and reports what is wrong.
                server = self._start_server(venv)
        if server:
            server.prepare()

    def _start_server(self, venv: str | None) -> ForkClient:
        startup = _startup(self._env, venv)
        # An environment does not see the image's packages.
        server = ForkClient(
            self._children, _command("python.fork_server", venv), self._env, () if venv else self._preload
        )
        self._servers[venv] = server, startup
        self._first = self._first or server
        return server


def _command(module: str, venv: str | None) -> list[str]:
    return [f"{venv}/bin/python" if venv else sys.executable, "-u", "-c", bootstrap.main_of(module)]


def _startup(env: Mapping[str, str], venv: str | None) -> object:
    """All that an interpreter settles as it starts, which includes its site folders and their .pth files."""
    try:
        last_install = os.stat(f"{venv or USER_BASE}/{_SITE_PACKAGES}").st_mtime_ns
    except OSError:
        last_install = None
    return last_install, {name: value for name, value in env.items() if name.startswith(_STARTUP_PREFIXES)}
