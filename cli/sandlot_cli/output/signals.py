"""The signals that end a client command, on Unix and on Windows."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from sandlot_cli.output import windows_console

# Windows has no such signal, but a closed stdout gives the same exit status there.
SIGPIPE = 13


def on_ending(handler: Callable[[int], object]) -> None:
    """Call it in the running loop, with the signal's number. A signal that our parent ignored stays ignored."""
    loop = asyncio.get_running_loop()
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
            signal.signal(number, lambda got, _: loop.is_closed() or loop.call_soon_threadsafe(handler, got))
    else:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, handler, number)


def die_of(number: int) -> NoReturn:
    if sys.platform == "win32":
        windows_console.restore()
    else:
        signal.signal(number, signal.SIG_DFL)
        with suppress(OSError):
            signal.raise_signal(number)
    # A container's first process is not killed by its own signals either.
    os._exit(128 + number)
