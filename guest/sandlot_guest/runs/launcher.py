"""Turn a run's request into a process: a command, a shell or a Python worker."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence

from sandlot_guest import environments
from sandlot_guest.files import paths
from sandlot_guest.processes.children import Child, Children, TerminalShell
from sandlot_guest.python.interpreters import USER_BASE, Interpreters
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.runs import RunSpec
from sandlot_protocol.messages.terminal import OpenTerminal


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

    def environment(self, added: Mapping[str, str], name: str | None) -> tuple[dict[str, str], str | None]:
        """A run's variables, and the folder of the virtual environment of that name."""
        env = {**self._env, **added}
        if not name:
            return env, None
        if not (venv := environments.find(name)):
            raise Refusal("venv_not_found", f'This sandbox has no environment "{name}". Call venv_install to make it.')
        return {**_with_programs(venv, env), "VIRTUAL_ENV": venv}, venv

    def launch(self, spec: RunSpec) -> Child:
        """Raises a `Refusal` for a bad folder or environment, and `OSError` when the program cannot be started."""
        env, venv = self.environment(spec.env, spec.venv)
        cwd = paths.folder(spec.cwd or ".")
        if spec.background:
            env.setdefault("PYTHONUNBUFFERED", "1")  # Or a server's first lines would wait in its buffer.
        if spec.python:
            return self.interpreters.run({**spec.python.to_json(), "env": env, "cwd": cwd}, venv)
        if spec.command:
            return self._launch_program(spec.command, env, cwd)
        return self._launch_shell(spec.shell or "", env, cwd)

    def launch_command(self, command: list[str], env: Mapping[str, str]) -> Child:
        """In the home folder, and not as a run."""
        return self._launch_program(command, {**self._env, **env}, paths.folder("."))

    def _launch_program(self, command: list[str], env: Mapping[str, str], cwd: str) -> Child:
        if not command[0]:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), '""')
        return self._children.start(command, env, cwd)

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

    def launch_on_terminal(self, request: OpenTerminal, terminal: int) -> TerminalShell:
        env, _ = self.environment({}, request.venv)
        argv = ["/bin/bash", "-c", request.shell] if request.shell else ["/bin/bash"]
        env = {**env, "TERM": request.term}
        return self._children.start_on_terminal(argv, env, paths.folder(request.cwd or "."), terminal)


def _with_programs(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": f"{prefix}/bin:{env.get('PATH', os.defpath)}"}
