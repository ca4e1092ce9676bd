"""Turn a run's request into a process: a command, a shell or a Python worker."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence

from sandlot_guest import environments
from sandlot_guest.files import paths
from sandlot_guest.processes.children import Child, Children, TerminalShell
from sandlot_guest.python.interpreters import USER_BASE, Interpreters
from sandlot_protocol.framing import Message, Refusal


class Launcher:
    def __init__(self, children: Children, cpus: int, preload: Sequence[str]) -> None:
        self._children = children
        # Numerical libraries would start a thread for each of the host's cores, whatever the CPU limit.
        self._image_env = {"OMP_NUM_THREADS": str(cpus), **_with_programs(USER_BASE, os.environ)}
        self._env = self._image_env
        self.interpreters = Interpreters(children, preload)

    def set_env(self, env: Mapping[str, str]) -> None:
        self._env = {**self._image_env, **env}
        self.interpreters.set_env(self._env)

    def surroundings(self, request: Message) -> tuple[dict[str, str], str | None]:
        """A run's variables, and the folder of its environment."""
        env = {**self._env, **request.get("env", {})}
        if not (name := request.get("venv")):
            return env, None
        if not (venv := environments.find(name)):
            raise Refusal("venv_not_found", f'This sandbox has no environment "{name}". Call venv_install to make it.')
        return {**_with_programs(venv, env), "VIRTUAL_ENV": venv}, venv

    def launch(self, request: Message) -> Child:
        """Raises a `Refusal` for a bad folder or environment, and `OSError` when the program cannot be started."""
        env, venv = self.surroundings(request)
        cwd = paths.folder(request.get("cwd") or ".")
        if "background" in request:
            env.setdefault("PYTHONUNBUFFERED", "1")  # Or a server's first lines would wait in its buffer.
        if "python" in request:
            return self.interpreters.run({**request["python"], "env": env, "cwd": cwd}, venv)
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
        data = order.encode(errors="surrogateescape")
        return self._children.start(["/bin/bash", "-c", script, "bash"], env, cwd, worker=True).order(data)

    def launch_on_terminal(self, request: Message, terminal: int) -> TerminalShell:
        env, _ = self.surroundings(request)
        argv = ["/bin/bash", "-c", request["shell"]] if request["shell"] else ["/bin/bash"]
        env = {**env, "TERM": request["term"]}
        return self._children.start_on_terminal(argv, env, paths.folder(request["cwd"] or "."), terminal)


def _with_programs(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": f"{prefix}/bin:{env.get('PATH', os.defpath)}"}
