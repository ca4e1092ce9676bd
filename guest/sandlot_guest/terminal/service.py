"""A shell on a pseudo-terminal, for as long as the caller stays."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from sandlot_guest.runs.launcher import Launcher
from sandlot_guest.runs.registry import Runs
from sandlot_guest.terminal.pseudo_terminal import PseudoTerminal
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel, Frame, parse_message
from sandlot_protocol.messages.base import Done
from sandlot_protocol.messages.terminal import OpenTerminal, TerminalExit, TerminalSize
from sandlot_protocol.tasks import spawn

_LAST_KEYS_SECONDS = 2
_PROBE_SECONDS = 1


async def serve(channel: Channel, request: OpenTerminal, launcher: Launcher, runs: Runs) -> None:
    size = TerminalSize(rows=request.rows, cols=request.cols)
    try:
        terminal = PseudoTerminal(size, partial(launcher.launch_on_terminal, request))
    except OSError as error:
        raise Refusal("cannot_start_process", f"The terminal cannot start: {error.strerror}.") from None
    shell = terminal.shell
    channel.put_message(Done())
    showing = spawn("screen", _show(terminal, channel))
    typing = spawn("keys", _type(channel, terminal))
    try:
        either: list[asyncio.Future[Any]] = [shell.exit, typing]
        with runs.watching_terminal(shell, lambda text: channel.put(Frame.DATA, text)):
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        showing.cancel()
        if shell.exit.done():
            for data in terminal.last_output():
                await channel.send(Frame.DATA, data)
            await channel.send_message(TerminalExit(exit=shell.exit.result().code))
            # Closing on keys that are still coming would reset the connection and lose the status.
            terminal.keys.close()
            await asyncio.wait([typing], timeout=_LAST_KEYS_SECONDS)
    finally:
        showing.cancel()
        typing.cancel()
        terminal.close()


async def _show(terminal: PseudoTerminal, channel: Channel) -> None:
    with suppress(OSError):
        async for data in terminal.output():
            await channel.send(Frame.DATA, data)


async def _type(channel: Channel, terminal: PseudoTerminal) -> None:
    with suppress(OSError):
        while True:
            kind, payload = await channel.receive()
            if kind is not Frame.DATA:
                terminal.resize(parse_message(TerminalSize, kind, payload))
                continue
            writing = spawn("keys", terminal.keys.type(payload))
            # While the program reads nothing, neither do we, and only a write can show that the caller has left.
            while not (await asyncio.wait([writing], timeout=_PROBE_SECONDS))[0]:
                await channel.send(Frame.DATA, b"")
