"""`sandlot shell`: join this terminal to one in a sandbox."""

import asyncio
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from sandlot import AsyncSandbox, AsyncTerminal
from sandlot_cli.options import arguments
from sandlot_cli.output import signals, windows_console
from sandlot_cli.output.standard_streams import stdin_pieces, write_all
from sandlot_protocol.tasks import spawn

_END_OF_INPUT = b"\x04"
_REPEAT_SECONDS = 0.5
# A sandbox describes only the common kinds of terminal, and the others imitate xterm.
_KNOWN_TERMS = re.compile(r"(xterm|screen|tmux)(-256color)?|linux|vt100|vt220|dumb")


@click.command("shell")
@arguments.name
@click.option("-c", "script", metavar="SCRIPT", help="Run this on the terminal, instead of an interactive bash.")
@arguments.cwd
@arguments.venv
def command(name: str, script: str | None, cwd: str | None, venv: str | None) -> None:
    """Open a shell in a sandbox. The exit status is the shell's own."""
    sys.exit(asyncio.run(_run_terminal(name, script, cwd, venv)))


async def _run_terminal(name: str, script: str | None, cwd: str | None, venv: str | None) -> int:
    box = await AsyncSandbox.connect(name)
    rows, cols = _size()
    term = os.environ.get("TERM", "")
    term = term if _KNOWN_TERMS.fullmatch(term) else "xterm-256color"
    async with box.terminal(script, rows=rows, cols=cols, cwd=cwd, venv=venv, term=term) as terminal:
        ended_by: asyncio.Queue[int] = asyncio.Queue()
        signals.on_ending(lambda number: ended_by.put_nowait(128 + number))
        if sys.platform == "win32":
            spawn("resize", _poll_size(terminal, (rows, cols)))
        else:
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGWINCH, lambda: spawn("resize", terminal.resize(*_size())))
        with _raw_mode():
            spawn("keys", _forward_stdin(terminal))
            endings = [asyncio.create_task(_show(terminal)), asyncio.create_task(ended_by.get())]
            return await next(asyncio.as_completed(endings))


def _size() -> tuple[int, int]:
    # On Windows only an output has a size.
    size = os.get_terminal_size(0) if sys.platform != "win32" and os.isatty(0) else shutil.get_terminal_size()
    return size.lines or 24, size.columns or 80


async def _poll_size(terminal: AsyncTerminal, size: tuple[int, int]) -> None:
    while True:
        await asyncio.sleep(_REPEAT_SECONDS)
        if (now := _size()) != size:
            size = now
            await terminal.resize(*size)


@contextmanager
def _raw_mode() -> Iterator[None]:
    if sys.platform == "win32":
        windows_console.prepare(raw=True)
        try:
            yield
        finally:
            windows_console.restore()
    elif os.isatty(0):
        import termios
        import tty

        before = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
        try:
            yield
        finally:
            if os.isatty(0):  # It may have hung up.
                termios.tcsetattr(0, termios.TCSADRAIN, before)
    else:
        yield


async def _forward_stdin(terminal: AsyncTerminal) -> None:
    async for keys in stdin_pieces():
        await terminal.write(keys)
    # A terminal's end of input ends only one read, and a pipe's must end them all.
    while True:
        await asyncio.sleep(_REPEAT_SECONDS)
        await terminal.write(_END_OF_INPUT)


async def _show(terminal: AsyncTerminal) -> int:
    async for data in terminal:
        try:
            await write_all(1, data)
        except OSError:
            return 128 + signals.SIGPIPE
    return terminal.exit_code or 0
