"""Read and write this process's standard streams from async code, whatever kind of file they are."""

import errno
import os
import select
import sys
from collections.abc import AsyncIterator

from sandlot.errors import SandlotError
from sandlot.standard_input import read_ahead
from sandlot.threads import in_thread


async def write_all(fd: int, data: bytes) -> None:
    await in_thread(lambda: _write_all(fd, data))


async def write_stream(name: str, data: bytes) -> None:
    """To stdout or stderr, if this process has it. A BrokenPipeError is the caller's to handle."""
    try:
        if file := getattr(sys, name):
            await write_all(file.fileno(), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SandlotError(f"Cannot write to {name}: {error.strerror}") from None


def stdin_pieces() -> AsyncIterator[bytes]:
    return read_ahead(_read_stdin)


def _read_stdin(size: int) -> bytes:
    while True:
        try:
            return os.read(0, size)
        except BlockingIOError:
            select.select([0], [], [])
        except OSError:
            return b""


def _write_all(fd: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(fd, left) :]
        except BlockingIOError:
            select.select([], [fd], [])
        except OSError as error:
            if sys.platform == "win32" and error.errno == errno.EINVAL:  # Its error for a pipe with no reader.
                raise BrokenPipeError from error
            raise
