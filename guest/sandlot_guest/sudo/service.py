"""The guest's side of `sudo`. Whoever reaches the socket may be user 0, so an order is taken at its word."""

from __future__ import annotations

import asyncio
import errno
import json
import os
import re
import shlex
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sandlot_guest.image import accounts, programs
from sandlot_guest.image.accounts import Account
from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import Children, Exit
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.sudo import FOLDER, SOCKET
from sandlot_protocol.errors import Refusal
from sandlot_protocol.tasks import spawn

_PROGRAM = "/usr/local/bin/sudo"
_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_MAX_ORDER_BYTES = 8 * 1024 * 1024
_RETRY_SECONDS = 0.1


def install(account: Account) -> None:
    """Let that account, and no other, use it. gVisor does not say truly who a socket's peer is."""
    os.makedirs(FOLDER, 0o500, exist_ok=True)
    os.chown(FOLDER, account.uid, account.gid)
    os.makedirs(os.path.dirname(_PROGRAM), exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(_PROGRAM)  # It may be a link to the image's own.
    client = shlex.join(programs.own_python("sudo.client"))
    with open(_PROGRAM, "x", opener=partial(os.open, mode=0o755)) as file:
        file.write(f'#!{programs.BUSYBOX} sh\nunset LD_PRELOAD LD_AUDIT\nexec {client} "$@"\n')


class Sudo:
    def __init__(self, launcher: Launcher, children: Children) -> None:
        """After `install`."""
        self._launcher = launcher
        self._children = children
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(SOCKET)
        os.chmod(SOCKET, 0o666)
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)

    async def serve(self) -> None:
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(self._listener)
            except OSError:  # No descriptor is free.
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                spawn("sudo", self._answer(client))

    async def _answer(self, client: socket.socket) -> None:
        with client, suppress(OSError, ValueError):  # The client went away.
            streams = await _receive_streams(client)
            reader, writer = await asyncio.open_unix_connection(sock=client, limit=_MAX_ORDER_BYTES)
            try:
                writer.write(json.dumps(await self._perform(reader, streams)).encode() + b"\n")
            finally:
                writer.close()

    async def _perform(self, reader: asyncio.StreamReader, streams: Sequence[int]) -> dict[str, object]:
        try:
            pid, ended = self._start(json.loads(await reader.readline()), streams)
        except Refusal as refusal:
            return {"problem": str(refusal)}
        except OSError as error:
            return {"problem": f"{error.filename or 'the command cannot start'}: {error.strerror}"}
        finally:
            for stream in streams:
                os.close(stream)
        forwarding = spawn("sudo's signals", _forward_signals(reader, pid))
        try:
            return {"exit": (await ended).code}
        finally:
            forwarding.cancel()

    def _start(self, order: dict[str, Any], streams: Sequence[int]) -> tuple[int, asyncio.Future[Exit]]:
        caller = accounts.find(str(order["caller"]))
        user = order["user"] or (str(caller.uid) if order["group"] else "0")
        account = accounts.find(f"{user}:{order['group']}")
        env = {**self._launcher.variables_of(account), **_about(caller, order["command"])}
        folders = env.get("PATH", "").split(":")
        env["PATH"] = ":".join(filter(None, dict.fromkeys([*folders, *_SYSTEM_PATH])))
        env |= order["env"]
        is_login = order["shell"] == "login"
        cwd = env["HOME"] if is_login and os.path.isdir(env["HOME"]) else order["cwd"]
        argv = _in_shell(order["command"], is_login=is_login) if order["shell"] else order["command"]
        start = partial(
            self._children.start_within,
            order["tag"],
            env=env,
            cwd=cwd,
            streams=streams,
            umask=order["umask"],
            account=account,
        )
        try:
            return start(argv)
        except OSError as error:
            if error.errno == errno.ENOENT and error.filename == argv[0]:
                raise Refusal("invalid_request", f"{argv[0]}: command not found") from None
            if error.errno != errno.ENOEXEC:
                raise
        # A shell runs a script that has no #! line.
        return start([*programs.shell(), "-c", '"$0" "$@"', *argv])


def _about(caller: Account, command: list[str]) -> dict[str, str]:
    ids = {"SUDO_UID": str(caller.uid), "SUDO_GID": str(caller.gid)}
    return {"SUDO_USER": caller.variables["USER"], "SUDO_COMMAND": " ".join(command)[:4096], **ids}


def _in_shell(command: list[str], *, is_login: bool) -> list[str]:
    """As with the real sudo, the shell expands variables in the command, and nothing else."""
    words = (re.sub(r"[^\w$\n-]", r"\\\g<0>", word).replace("\n", "'\n'") or "''" for word in command)
    return [*programs.shell(), *(["-l"] if is_login else ()), *(["-c", " ".join(words)] if command else ())]


async def _receive_streams(client: socket.socket) -> list[int]:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(client)
    return socket.recv_fds(client, 1, 3)[1]


async def _forward_signals(reader: asyncio.StreamReader, group: int) -> None:
    with suppress(OSError):
        while numbers := await reader.read(1):
            process_tree.send([-group], numbers[0])
    # The client was killed, and it cannot pass that signal on.
    process_tree.send([-group], signal.SIGKILL)
