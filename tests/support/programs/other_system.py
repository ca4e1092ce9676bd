"""`other_system.py win32|darwin CODE [ARGS]...` runs CODE in a Python that lacks what that system's lacks."""

import asyncio
import importlib
import os
import signal
import socket
import sys
import sysconfig
import urllib.request

# Libraries choose their own system's code as they are imported, and this is still Linux.
LIBRARIES = "click httpx pydantic tqdm uuid tarfile tempfile websockets.asyncio.client zoneinfo"
LINUX_ONLY = {os: "O_PATH O_TMPFILE pidfd_open sched_getaffinity"}
UNIX_ONLY = {
    os: "fork register_at_fork setsid getuid geteuid killpg O_NOFOLLOW O_DIRECTORY O_NONBLOCK O_CLOEXEC",
    signal: "SIGHUP SIGKILL SIGPIPE SIGQUIT SIGTSTP SIGTTIN SIGUSR1 SIGWINCH SIGALRM SIGCHLD",
    socket: "AF_UNIX",
}


def remove(attributes):
    for module, names in attributes.items():
        for name in names.split():
            vars(module).pop(name, None)


def not_implemented(*_, **__):
    raise NotImplementedError


def become_windows():
    signal.SIGBREAK = signal.SIGQUIT
    remove(UNIX_ONLY)
    sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "resource", "pwd", "grp", "uvloop"]))
    for name in ("add_signal_handler", "add_reader", "add_writer", "create_unix_connection"):
        setattr(asyncio.SelectorEventLoop, name, not_implemented)
    socket.socketpair = lambda real=socket.socketpair: real(socket.AddressFamily.AF_UNIX)
    # There is no kernel32 here.
    importlib.import_module("sandlot_cli.output.windows_console").prepare = lambda raw: None


system, code = sys.argv.pop(1), sys.argv.pop(1)
for library in LIBRARIES.split() + ["mcp.server.stdio"] * (sys.argv[1:] == ["mcp"]):
    importlib.import_module(library)
sysconfig.get_paths()
urllib.request.getproxies()
remove(LINUX_ONLY)
if system == "win32":
    become_windows()
sys.platform = system
exec(code, {"__name__": "__main__"})
