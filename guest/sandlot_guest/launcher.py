"""Turn a run's request into a process: a command, or a Python worker that was started ahead."""

from __future__ import annotations

import asyncio
import errno
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from sandlot_guest import environments, files
from sandlot_guest.children import Child, Children, Exit
from sandlot_guest.tasks import spawn
from sandlot_guest.wire import Message, Refusal

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_BOOT = f"import sys; sys.path[0] = {_PACKAGE_PARENT!r}; from sandlot_guest.%s import main; main()"
# An interpreter reads these once, as it starts, so a worker started without them is of no use.
_STARTUP_PREFIXES = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "HOME")
_USER_BASE = f"{files.HOME}/.local"
_SITE_PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


class Launcher:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._image_env = _with_programs(_USER_BASE, os.environ)
        self._env = self._image_env
        self._spare: Child | None = None
        self._spare_startup: object = None
        self._last_venv: str | None = None

    def set_env(self, env: Mapping[str, str]) -> None:
        self._env = {**self._image_env, **env}
        self.prepare_worker()

    def prepare_worker(self) -> None:
        """The spare is for the environment that Python last ran in."""
        venv = self._last_venv
        if self._spare and not self._fits_spare(self._env, venv):
            self._spare.discard()
            self._spare = None
        if not self._spare and not self._children.at_limit():
            with suppress(OSError):  # The next Python run starts its own, and reports what is wrong.
                self._spare_startup = _startup(self._env, venv)
                self._spare = self.start_python("worker", self._env, venv)

    def surroundings(self, request: Message) -> tuple[dict[str, str], str | None]:
        """A run's variables, and the folder of its environment."""
        # Numerical libraries would start a thread for each of the host's cores, whatever the CPU limit.
        threads = {"OMP_NUM_THREADS": str(request["cpus"])} if "cpus" in request else {}
        env = {**threads, **self._env, **request.get("env", {})}
        if not (name := request.get("venv")):
            return env, None
        if not (venv := environments.find(name)):
            raise Refusal("venv_not_found", f'This sandbox has no environment "{name}". Call venv_install to make it.')
        return {**_with_programs(venv, env), "VIRTUAL_ENV": venv}, venv

    def start_python(self, module: str, env: Mapping[str, str], venv: str | None) -> Child:
        """Start a worker that runs the `main` of one of the guest's modules."""
        python = f"{venv}/bin/python" if venv else sys.executable
        return self._children.start([python, "-u", "-c", _BOOT % module], env, "/", worker=True)

    def launch(self, request: Message) -> Child:
        """Raises a `Refusal` for a bad folder or environment, and `OSError` when the program cannot be started."""
        env, venv = self.surroundings(request)
        cwd = files.folder(request.get("cwd") or ".")
        if "python" in request:
            return self._launch_python({**request["python"], "env": env, "cwd": cwd}, venv)
        if "shell" in request:
            return self._launch_shell(request["shell"], env, cwd)
        if not request["command"][0]:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), '""')
        return self._children.start(request["command"], env, cwd)

    def _launch_shell(self, script: str, env: Mapping[str, str], cwd: str) -> Child:
        try:
            return self._children.start(["/bin/bash", "-c", script], env, cwd)
        except OSError as error:
            if error.errno not in (errno.E2BIG, errno.ENAMETOOLONG):  # gVisor gives the second.
                raise
        # The script is too long for one argument, so it goes down a pipe. The pipes' numbers are $1 and $2.
        reader = 'eval "set --; $(cat <&"$1")"'
        return self.start_bash(reader, env, cwd, script)

    def start_bash(self, script: str, env: Mapping[str, str], cwd: str, order: str) -> Child:
        """A worker in bash, which finds its pipes' numbers in $1 and $2."""
        return self.order(self._children.start(["/bin/bash", "-c", script, "bash"], env, cwd, worker=True), order)

    def launch_on_terminal(self, request: Message, terminal: int) -> tuple[int, asyncio.Future[Exit]]:
        env, _ = self.surroundings(request)
        argv = ["/bin/bash", "-c", request["shell"]] if request["shell"] else ["/bin/bash"]
        env = {"SHELL": "/bin/bash", **env, "TERM": request["term"]}
        return self._children.start_on_terminal(argv, env, files.folder(request["cwd"] or "."), terminal)

    def _launch_python(self, order: Message, venv: str | None) -> Child:
        if self._spare and self._fits_spare(order["env"], venv):
            worker, self._spare = self._spare, None
        else:
            worker = self.start_python("worker", order["env"], venv)
        self._last_venv = venv
        return self.order(worker, json.dumps(order))

    def order(self, child: Child, text: str) -> Child:
        assert child.orders
        spawn("orders", child.orders.write(text.encode(errors="surrogateescape"), close=True))
        return child

    def _fits_spare(self, env: Mapping[str, str], venv: str | None) -> bool:
        return bool(self._spare and not self._spare.exit.done() and _startup(env, venv) == self._spare_startup)


def _with_programs(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": f"{prefix}/bin:{env.get('PATH', os.defpath)}"}


def _startup(env: Mapping[str, str], venv: str | None) -> object:
    """All that an interpreter settles as it starts, which includes its site folders and their .pth files."""
    try:
        last_install = os.stat(f"{venv or _USER_BASE}/{_SITE_PACKAGES}").st_mtime_ns
    except OSError:
        last_install = None
    return venv, last_install, {name: value for name, value in env.items() if name.startswith(_STARTUP_PREFIXES)}
