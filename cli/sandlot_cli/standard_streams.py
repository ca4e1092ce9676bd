"""Read and write this process's standard streams from async code, whatever kind of file they are."""

import asyncio
import concurrent.futures
import errno
import os
import select
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_STDIN_CHUNK_BYTES = 1024 * 1024


async def write_all(fd: int, data: bytes) -> None:
    await in_thread(lambda: _write_all(fd, data))


def read_stdin() -> bytes:
    while True:
        try:
            return os.read(0, _STDIN_CHUNK_BYTES)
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


def in_thread(function: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike `asyncio.to_thread`, this lets the process exit while a read or a write is still blocked."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except OSError as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)
