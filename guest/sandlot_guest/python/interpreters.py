"""Where a Python worker comes from: a fork server whose interpreter started as the call's would, or a new one."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sandlot_guest.image import accounts, programs
from sandlot_guest.processes.children import Child, Children
from sandlot_guest.python import installation, orders
from sandlot_guest.python.fork_client import ForkClient
from sandlot_guest.python.installation import Installation, last_change
from sandlot_guest.python.orders import Order
from sandlot_protocol.errors import Refusal

# An interpreter or a preloaded module reads these once, so one that was started without them is of no use.
_STARTUP_PREFIXES = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "HOME", "SSL_CERT_")
# A reply gets this much of a head start on the next fork.
_PREPARE_SECONDS = 0.003


class Interpreters:
    """There is a fork server for the image's Python, and one for the environment that was last used."""

    def __init__(self, children: Children, preload: Sequence[str], *, is_wanted: bool) -> None:
        """Unless Python `is_wanted`, none starts before the first call for it."""
        self._is_wanted = is_wanted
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

    def installation(self) -> Installation:
        """Raises a `Refusal` if the image has no Python that can take calls."""
        return installation.find(self._env)

    def restart(self) -> None:
        """After the image's own files have changed."""
        while self._servers:
            self._servers.popitem()[1][0].retire()
        self._prepare()

    async def first_loaded(self) -> str | None:
        """Wait until the first server has imported the template's modules; return why it could not."""
        problem = await asyncio.shield(self._first.loaded) if self._first else None
        return problem if self._preload else None

    async def loaded(self) -> None:
        """Wait until a run would find the template's modules imported."""
        if self._preload and None in self._servers:
            await asyncio.shield(self._servers[None][0].loaded)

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

    def _worker(self, env: Mapping[str, str], venv: str | None) -> Child:
        command = self._command("python.worker", venv)
        self._last_venv, self._spare_was_taken, self._is_wanted = venv, True, True
        server = self._matching_server(env, venv)
        spare = server.take() if server else None
        return spare or self._children.start(command, env, "/", worker=True, account=accounts.default())

    def _matching_server(self, env: Mapping[str, str], venv: str | None) -> ForkClient | None:
        server, startup = self._servers.get(venv, (None, None))
        return server if server and server.alive and startup == self._startup(env, venv) else None

    def _prepare(self) -> None:
        if self._is_wanted:
            with suppress(Refusal):  # The next Python run reports it.
                self._prepare_server()

    def _prepare_server(self) -> None:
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
        startup = self._startup(self._env, venv)
        # An environment does not see the image's packages.
        server = ForkClient(
            self._children, self._command("python.fork_server", venv), self._env, () if venv else self._preload
        )
        self._servers[venv] = server, startup
        self._first = self._first or server
        return server

    def _command(self, module: str, venv: str | None) -> list[str]:
        return programs.image_python(f"{venv}/bin/python" if venv else self.installation().program, module)

    def _startup(self, env: Mapping[str, str], venv: str | None) -> object:
        """All that an interpreter settles as it starts, which includes its site folders and their .pth files."""
        python, prefix = self.installation(), venv or f"{self._env['HOME']}/.local"
        folders = ["{}/lib/python{}.{}/site-packages".format(prefix, *python.version)]
        if programs.IN_TOOLKIT:
            folders += [python.program, *python.site_packages]
        variables = {name: value for name, value in env.items() if name.startswith(_STARTUP_PREFIXES)}
        return python.program, list(map(last_change, folders)), variables
