"""Turn a run's request into a process: a command, a shell or a Python worker."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping, Sequence

from sandlot_guest import environments
from sandlot_guest.files import paths
from sandlot_guest.image import accounts, programs
from sandlot_guest.image.accounts import Account
from sandlot_guest.processes.children import Child, Children, TerminalShell
from sandlot_guest.python.interpreters import Interpreters
from sandlot_protocol.constants import LOGIN_PATH_VARIABLE
from sandlot_protocol.errors import Refusal
from sandlot_protocol.messages.programs import StartProgram
from sandlot_protocol.messages.runs import RunSpec
from sandlot_protocol.messages.terminal import OpenTerminal

# For a script that is too long for one argument, and so goes down a pipe. The pipes' numbers are $1 and $2.
_SCRIPT_READER = 'read -r -N 2000000000 <&"$1"; eval "set --; unset REPLY; $REPLY"'
_TOO_LONG = (errno.E2BIG, errno.ENAMETOOLONG)  # gVisor gives the second.


class Launcher:
    def __init__(self, children: Children, cpus: int, preload: Sequence[str], *, expects_python: bool) -> None:
        self._children = children
        # Numerical libraries would start a thread for each of the host's cores, whatever the CPU limit.
        self._image_env = {"OMP_NUM_THREADS": str(cpus), **os.environ}
        self._env = self._env_of_others = self._image_env
        self.interpreters = Interpreters(children, preload, is_wanted=expects_python)

    def set_env(self, env: Mapping[str, str]) -> None:
        self._env = self._env_of_others = {**self._image_env, **env}
        if own := accounts.default():
            self._env = {**self._image_env, **own.variables, **env}
            # The PATH of a snapshot was not written for this user.
            if (folder := f"{own.variables['HOME']}/.local/bin") not in self._env["PATH"].split(":"):
                self._env["PATH"] += f":{folder}"
        self.interpreters.set_env(self._env)

    def variables_of(self, account: Account | None) -> Mapping[str, str]:
        """None is the sandbox's own user."""
        if not account or ((own := accounts.default()) and own.uid == account.uid):
            return self._env
        return {**self._env_of_others, **account.variables}

    def environment(
        self, added: Mapping[str, str], name: str | None, account: Account | None = None
    ) -> tuple[dict[str, str], str | None]:
        """A run's variables, and the folder of the virtual environment of that name."""
        env = {**self.variables_of(account), **added}
        if not name:
            return env, None
        if not (venv := environments.find(name)):
            raise Refusal("venv_not_found", f'This sandbox has no environment "{name}". Call venv_install to make it.')
        return {**_with_programs(venv, env), "VIRTUAL_ENV": venv}, venv

    def launch(self, spec: RunSpec) -> Child:
        """Raises a `Refusal` for a bad folder or environment, and `OSError` when the program cannot be started."""
        account, env, venv = self._for_user(spec.user, spec.env, spec.venv)
        cwd = paths.folder(spec.cwd or ".")
        if spec.background:
            env.setdefault("PYTHONUNBUFFERED", "1")  # Or a server's first lines would wait in its buffer.
        if spec.python:
            return self.interpreters.run({**spec.python.to_json(), "env": env, "cwd": cwd}, venv)
        if spec.command:
            return self._launch_command(programs.with_own_scripts(spec.command), env, cwd, account)
        return self._launch_shell(spec.shell or "", env, cwd, account)

    def launch_program(self, request: StartProgram) -> Child:
        self._children.require_room_for_long_process()
        argv, env, cwd, account = self._resolve(request)
        try:
            return self._children.start(argv, env, cwd, account=account, leads=False)
        except OSError as error:
            command = request.spec.command
            if error.errno not in _TOO_LONG or os.path.basename(command[0]) != "bash" or command[-2:-1] != ["-c"]:
                raise
        reader = [*argv[:-1], _SCRIPT_READER, command[0]]
        child = self._children.start(reader, env, cwd, worker=True, account=account, leads=False)
        return child.order(argv[-1].encode(errors="surrogateescape"))

    def launch_program_on_terminal(self, request: StartProgram, terminal: int) -> TerminalShell:
        argv, env, cwd, account = self._resolve(request)
        return self._children.start_on_terminal(argv, env, cwd, terminal, account)

    def _resolve(self, request: StartProgram) -> tuple[list[str], dict[str, str], str, Account | None]:
        account, env, _ = self._for_user(request.user, request.spec.env, None)
        name, *arguments = request.spec.command
        if accounts.default() and "-l" in arguments[:2]:  # The sandbox's script in /etc/profile.d puts it back.
            env[LOGIN_PATH_VARIABLE] = env["PATH"]
        program = programs.bash() if name == "/bin/bash" else [name]  # The image need not have it.
        return [*program, *arguments], env, paths.folder(request.spec.cwd or "."), account

    def _for_user(
        self, user: str | None, added: Mapping[str, str], venv_name: str | None
    ) -> tuple[Account | None, dict[str, str], str | None]:
        """The account to change to, if any, and what `environment` gives."""
        account = accounts.acting_as(user)
        env, venv = self.environment(added, venv_name, account)
        return None if os.getuid() else account, env, venv

    def launch_command(self, command: list[str], env: Mapping[str, str]) -> Child:
        """In the working folder, and not as a run."""
        return self._launch_command(command, {**self._env, **env}, paths.folder("."), accounts.acting_as(None))

    def _launch_command(self, command: list[str], env: Mapping[str, str], cwd: str, account: Account | None) -> Child:
        if not command[0]:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), '""')
        return self._children.start(command, env, cwd, account=account)

    def _launch_shell(self, script: str, env: Mapping[str, str], cwd: str, account: Account | None) -> Child:
        try:
            return self._children.start([*programs.shell(), "-c", script], env, cwd, account=account)
        except OSError as error:
            if error.errno not in _TOO_LONG:
                raise
        return self.start_bash(_SCRIPT_READER, env, cwd, script, account)

    def start_bash(
        self, script: str, env: Mapping[str, str], cwd: str, order: str, account: Account | None = None
    ) -> Child:
        """A worker in bash, which finds its pipes' numbers in $1 and $2."""
        data = order.encode(errors="surrogateescape")
        argv = [*programs.bash(), "-c", script, "bash"]
        return self._children.start(argv, env, cwd, worker=True, account=account).order(data)

    def start_own_module(self, module: str) -> Child:
        """A worker that runs the `main` of one of the guest's modules, in the guest's own Python."""
        return self._children.start(programs.own_python(module), programs.OWN_VARIABLES, "/", worker=True)

    def launch_on_terminal(self, request: OpenTerminal, terminal: int) -> TerminalShell:
        account, env, _ = self._for_user(None, {"TERM": request.term}, request.venv)
        argv = [*programs.shell(), *(["-c", request.shell] if request.shell else [])]
        return self._children.start_on_terminal(argv, env, paths.folder(request.cwd or "."), terminal, account)


def _with_programs(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PATH": f"{prefix}/bin:{env.get('PATH', os.defpath)}"}
