"""Start each of a shared sandbox's processes in namespaces of its own."""

from __future__ import annotations

import errno
import json
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from sandlot_guest.files import paths
from sandlot_guest.image import accounts, programs, system_calls
from sandlot_guest.processes.children import Child, Children
from sandlot_guest.python.command_server import LENGTH
from sandlot_guest.python.fork_client import ForkClient
from sandlot_protocol.constants import HOMES
from sandlot_protocol.errors import Refusal

_ARGUMENT_BYTES = 128 * 1024


class SeparateChildren(Children):
    # No other run is held up meanwhile, and a run must not be slower because its worker was late.
    fork_seconds = 20.0

    def __init__(self, process_limit: int, file_bytes: int) -> None:
        super().__init__(process_limit)
        self._file_bytes = file_bytes
        self._commands: ForkClient | None = None

    def start_fork_server(self, command: Sequence[str], env: Mapping[str, str], control: int) -> Child:
        argv = [*command, str(control), json.dumps([_writable_folders(), self._file_bytes])]
        return super().start(argv, env, "/", keep=[control], account=accounts.default())

    def start(self, argv: Sequence[str], env: Mapping[str, str], cwd: str, *, worker: bool = False, **_: Any) -> Child:
        """It is the sandbox's own user. One that cannot become that program says so and exits, as in a shell."""
        if any(len(os.fsencode(argument)) >= _ARGUMENT_BYTES for argument in argv):
            raise OSError(errno.E2BIG, os.strerror(errno.E2BIG), argv[0])
        if not (self._commands and self._commands.alive):
            self._commands = ForkClient(self, programs.own_python("python.command_server"), programs.OWN_VARIABLES, ())
        if not (child := self._commands.take()) or not child.orders:
            raise Refusal("retired", "It could not make the namespaces for a run.")
        order = json.dumps([argv, dict(env), cwd, worker]).encode()
        rest, deadline = memoryview(LENGTH.pack(len(order)) + order), time.monotonic() + self.fork_seconds
        # All of it comes before a worker's own order.
        while (rest := child.orders.write_what_fits(rest)) and time.monotonic() < deadline:
            time.sleep(0.001)
        return child


def _writable_folders() -> list[str]:
    """Those that the user may change in any sandbox. No overlay can cover one that has a mount in it."""
    wanted = {os.path.realpath(folder) for folder in (paths.resolve("~"), paths.workdir(), paths.HOME, HOMES)}
    mounts = system_calls.mounted()
    with accounts.real_ids_of_default():
        own = [folder for folder in wanted - {"/", "/tmp"} if os.path.isdir(folder) and os.access(folder, os.W_OK)]
    own = [folder for folder in own if not any(_lies_in(mount, folder) for mount in mounts)]
    return [folder for folder in own if not any(_lies_in(folder, other) for other in own)]


def _lies_in(path: str, folder: str) -> bool:
    return path.startswith(f"{folder}/")
