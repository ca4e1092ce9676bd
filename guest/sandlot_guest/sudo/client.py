"""The `sudo` program: ask the guest to start a command, stand in for it, and end as it does."""

from __future__ import annotations

import getopt
import json
import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from sandlot_guest.sudo import SOCKET
from sandlot_guest.sudo.options import USAGE, Options

_FORWARDED = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "TSTP", "CONT")


def main() -> None:
    _fill_closed_streams()
    try:
        options = Options(sys.argv[1:])
    except getopt.GetoptError as error:
        sys.exit(f"sudo: {error}\n{USAGE}")
    if options.has("hV"):
        print(USAGE if options.has("h") else "Sandlot's sudo, which has the sandbox's guest start the command.")
        return
    guest = _connect()
    if options.has("l"):
        print(" ".join(options.command) or "(ALL : ALL) NOPASSWD: ALL")
    elif options.command or options.has("is"):
        if not (options.has("b") and os.fork()):
            _end_as(_run(guest, _order(options)))
    elif not options.has("kKv"):
        sys.exit(USAGE)


def _fill_closed_streams() -> None:
    while (null := os.open(os.devnull, os.O_RDWR)) < 3:
        pass
    os.close(null)


def _connect() -> socket.socket:
    guest = socket.socket(socket.AF_UNIX)
    try:
        guest.connect(SOCKET)
    except PermissionError:
        sys.exit("sudo: only the sandbox's own `user` may use sudo.")
    except OSError as error:
        sys.exit(f"sudo: {SOCKET}: {error.strerror}. To get it back, pause the sandbox.")
    return guest


def _order(options: Options) -> dict[str, Any]:
    cwd = "/"
    with suppress(OSError):  # It may have been deleted.
        cwd = os.getcwd()
    return options.order(os.environ) | {
        "cwd": os.path.join(cwd, options.flags.get("-D", "")),
        "caller": os.getuid(),
        "umask": os.umask(0) | 0o022,
        "tag": resource.getrlimit(resource.RLIMIT_RSS)[0],  # See `process_tree`.
    }


def _run(guest: socket.socket, order: dict[str, Any]) -> int:
    socket.send_fds(guest, [b"\0"], [0, 1, 2])
    guest.sendall(json.dumps(order).encode() + b"\n")
    for number in (signal.Signals[f"SIG{name}"] for name in _FORWARDED):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
            signal.signal(number, partial(_forward, guest))
    reply = json.loads(guest.makefile("rb").readline() or '{"problem": "the guest hung up."}')
    if "problem" in reply:
        sys.exit(f"sudo: {reply['problem']}")
    return int(reply["exit"])


def _forward(guest: socket.socket, number: int, _frame: object) -> None:
    # The command's process group has no parent in its session, so Ctrl-Z's own signal would not stop it.
    is_stop = number == signal.SIGTSTP
    with suppress(OSError):
        guest.send(bytes([signal.SIGSTOP if is_stop else number]))
    if is_stop:
        os.kill(os.getpid(), signal.SIGSTOP)


def _end_as(code: int) -> None:
    if code < 0:
        with suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code if code >= 0 else 128 - code)
