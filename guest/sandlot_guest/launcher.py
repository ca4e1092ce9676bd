"""Turn a run's request into a process: a command, or a Python worker that was started ahead."""

from __future__ import annotations

import errno
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from sandlot_guest import files
from sandlot_guest.children import Child, Children
from sandlot_guest.tasks import spawn
from sandlot_guest.wire import Message

_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_BOOT = f"import sys; sys.path[0] = {_PACKAGE_PARENT!r}; from sandlot_guest.worker import main; main()"
# An interpreter reads these once, as it starts, so a worker started without them is of no use.
_STARTUP_PREFIXES = ("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "HOME")


class Launcher:
    def __init__(self, children: Children) -> None:
        self._children = children
        self._image_env = dict(os.environ)
        self._env = self._image_env
        self._spare: Child | None = None
        self._spare_env: Mapping[str, str] = {}

    def set_env(self, env: Mapping[str, str]) -> None:
        self._env = {**self._image_env, **env}
        self.prepare_worker()

    def prepare_worker(self) -> None:
        if self._spare and not self._fits_spare(self._env):
            self._spare.discard()
            self._spare = None
        if not self._spare and not self._children.at_limit():
            with suppress(OSError):  # The next Python run starts its own, and reports what is wrong.
                self._spare, self._spare_env = self._start_worker(self._env), self._env

    def launch(self, request: Message) -> Child:
        """Raises a `Refusal` for a bad folder, and `OSError` when the program cannot be started."""
        env = {**self._env, **request.get("env", {})}
        cwd = files.folder(request.get("cwd") or ".")
        if "python" in request:
            return self._launch_python({**request["python"], "env": env, "cwd": cwd})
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
        return self._order(self._children.start(["/bin/bash", "-c", reader, "bash"], env, cwd, worker=True), script)

    def _launch_python(self, order: Message) -> Child:
        if self._spare and self._fits_spare(order["env"]):
            worker, self._spare = self._spare, None
        else:
            worker = self._start_worker(order["env"])
        return self._order(worker, json.dumps(order))

    def _order(self, child: Child, text: str) -> Child:
        assert child.orders
        spawn("orders", child.orders.write(text.encode(), close=True))
        return child

    def _start_worker(self, env: Mapping[str, str]) -> Child:
        return self._children.start([sys.executable, "-u", "-c", _BOOT], env, "/", worker=True)

    def _fits_spare(self, env: Mapping[str, str]) -> bool:
        return bool(self._spare and not self._spare.exit.done() and _startup(env) == _startup(self._spare_env))


def _startup(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name.startswith(_STARTUP_PREFIXES)}
