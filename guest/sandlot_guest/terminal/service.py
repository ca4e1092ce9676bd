"""A shell on a pseudo-terminal, for as long as the caller stays."""

from __future__ import annotations

import asyncio
import fcntl
import os
import signal
import struct
import termios
from contextlib import suppress
from typing import Any

from sandlot_guest.processes import process_tree
from sandlot_guest.processes.children import TerminalShell
from sandlot_guest.processes.pipes import ReadEnd
from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.registry import Runs
from sandlot_guest.terminal.keyboard import Keys
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel, Frame, parse_message
from sandlot_protocol.messages.base import Done
from sandlot_protocol.messages.terminal import OpenTerminal, TerminalExit, TerminalSize
from sandlot_protocol.tasks import spawn

_LAST_KEYS_SECONDS = 2
# The leader ends a shell that ignores the hang-up. This is for a leader that was stopped.
_HANG_UP_SECONDS = 30
_PROBE_SECONDS = 1
# A job that outlives the shell may write without end.
_LAST_READS = 64


async def serve(channel: Channel, request: OpenTerminal, launcher: Launcher, runs: Runs) -> None:
    try:
        master, slave_path, shell = _start(request, launcher)
    except OSError as error:
        raise Refusal("cannot_start_process", f"The terminal cannot start: {error.strerror}.") from None
    screen, keys = ReadEnd(os.dup(master)), Keys(os.dup(master), slave_path)
    channel.put_message(Done())
    showing = spawn("screen", _show(screen, channel))
    typing = spawn("keys", _type(channel, keys, master, shell.leader))
    try:
        either: list[asyncio.Future[Any]] = [shell.exit, typing]
        with runs.watching_terminal(shell.pid, lambda text: channel.put(Frame.DATA, text)):
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        showing.cancel()
        if shell.exit.done():
            for _ in range(_LAST_READS):
                if not (data := _take(screen)):
                    break
                await channel.send(Frame.DATA, data)
            await channel.send_message(TerminalExit(exit=shell.exit.result().code))
            # Closing on keys that are still coming would reset the connection and lose the status.
            keys.close()
            await asyncio.wait([typing], timeout=_LAST_KEYS_SECONDS)
    finally:
        showing.cancel()
        typing.cancel()
        screen.close()
        keys.close()
        spawn("hang-up", _hang_up(shell, ReadEnd(master)))


def _start(request: OpenTerminal, launcher: Launcher) -> tuple[int, str, TerminalShell]:
    master, slave = os.openpty()
    try:
        _set_size(master, request)
        return master, os.ttyname(slave), launcher.launch_on_terminal(request, slave)
    except BaseException:
        os.close(master)
        raise
    finally:
        os.close(slave)


def _take(screen: ReadEnd) -> bytes:
    try:
        return screen.take()
    except OSError:  # A terminal that nobody holds any more gives EIO, not an end of file.
        screen.close()
        return b""


async def _show(screen: ReadEnd, channel: Channel) -> None:
    with suppress(OSError):
        while not screen.closed:
            await screen.ready()
            if data := _take(screen):
                await channel.send(Frame.DATA, data)


async def _discard(screen: ReadEnd) -> None:
    while not screen.closed:
        await screen.ready()
        _take(screen)


async def _type(channel: Channel, keys: Keys, master: int, session: int) -> None:
    with suppress(OSError):
        while True:
            kind, payload = await channel.receive()
            if kind is not Frame.DATA:
                _set_size(master, parse_message(TerminalSize, kind, payload))
                _announce_size(session)
                continue
            writing = spawn("keys", keys.type(payload))
            # While the program reads nothing, neither do we, and only a write can show that the caller has left.
            while not (await asyncio.wait([writing], timeout=_PROBE_SECONDS))[0]:
                await channel.send(Frame.DATA, b"")


def _set_size(master: int, size: OpenTerminal | TerminalSize) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", size.rows, size.cols, 0, 0))


def _announce_size(session: int) -> None:
    """gVisor neither sends this signal nor tells us which job is in the foreground, so all of them get it."""
    process_tree.send(process_tree.in_session(session), signal.SIGWINCH)


async def _hang_up(shell: TerminalShell, screen: ReadEnd) -> None:
    """The terminal stays open meanwhile: a shell that reads its end would exit and leave its jobs running."""
    discarding = spawn("screen", _discard(screen))
    try:
        _signal_leader(shell, signal.SIGHUP)
        await asyncio.wait([shell.exit], timeout=_HANG_UP_SECONDS)
    finally:
        with suppress(OSError):
            if os.getsid(shell.pid) == shell.leader:
                os.killpg(shell.pid, signal.SIGKILL)
        _signal_leader(shell, signal.SIGKILL)
        discarding.cancel()
        screen.close()


def _signal_leader(shell: TerminalShell, number: int) -> None:
    if not shell.exit.done():
        process_tree.send([shell.leader], number)
