"""A fork server whose workers become other programs. A shared sandbox starts its commands this way."""

from __future__ import annotations

import errno
import json
import os
import signal
import struct
from typing import NoReturn

from sandlot_guest.python import fork_server

LENGTH = struct.Struct("I")
"""Comes before an order, so that what follows it in the pipe is left for the program."""


def main() -> None:
    fork_server.main(_execute)


def _execute(orders: int, report: int) -> NoReturn:
    (length,) = LENGTH.unpack(_read(orders, LENGTH.size))
    argv, env, cwd, is_worker = json.loads(_read(orders, length))
    for pipe in (orders, report) if is_worker else ():
        os.set_inheritable(pipe, True)
        argv.append(str(pipe))
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.chdir(cwd)
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(2, f"{argv[0]}: {error.strerror}\n".encode(errors="replace"))
        os._exit(127 if error.errno == errno.ENOENT else 126)


def _read(pipe: int, count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(pipe, count - len(data)) or os._exit(0)
    return data
