"""The guest's ends of a child's pipes, driven by the event loop."""

from __future__ import annotations

import asyncio
import fcntl
import os
import struct
import termios

from sandlot_protocol.framing import CHUNK_BYTES


def waiting_bytes(fd: int) -> int:
    return int(struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))[0])


class _End:
    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._loop = asyncio.get_running_loop()
        self._wake = asyncio.Event()

    @property
    def closed(self) -> bool:
        return self._fd < 0

    def close(self) -> None:
        if not self.closed:
            self._loop.remove_reader(self._fd)
            self._loop.remove_writer(self._fd)
            os.close(self._fd)
            self._fd = -1
            self._wake.set()


class ReadEnd(_End):
    _is_watched = False

    async def ready(self) -> None:
        """Wait until `take` has something to do."""
        if self.closed:
            return
        self._wake.clear()
        if not self._is_watched:
            self._is_watched = True
            self._loop.add_reader(self._fd, self._notice)
        await self._wake.wait()

    def _notice(self) -> None:
        # It stays watched between waits, which saves two system calls, unless its reader has fallen behind.
        if self._wake.is_set():
            self._is_watched = False
            self._loop.remove_reader(self._fd)
        self._wake.set()

    def take(self, limit: int = CHUNK_BYTES) -> bytes:
        """Read without waiting. The pipe closes itself at the end of its input."""
        if self.closed:
            return b""
        try:
            data = os.read(self._fd, limit)
        except BlockingIOError:
            return b""
        if not data:
            self.close()
        return data

    def take_waiting(self) -> list[bytes]:
        """Read just what is in the pipe now, though something may still be writing to it."""
        chunks = [self.take()]
        if len(chunks[0]) < CHUNK_BYTES:
            return chunks
        waiting = waiting_bytes(self._fd)
        while waiting > 0 and (chunk := self.take(min(waiting, CHUNK_BYTES))):
            chunks.append(chunk)
            waiting -= len(chunk)
        return chunks


class WriteEnd(_End):
    def __init__(self, fd: int) -> None:
        super().__init__(fd)
        self._lock = asyncio.Lock()

    def write_what_fits(self, data: bytes | memoryview) -> memoryview:
        """Return the rest."""
        try:
            return memoryview(data)[os.write(self._fd, data) :]
        except OSError:
            return memoryview(data)

    async def write(self, data: bytes | memoryview, *, close: bool = False) -> bool:
        """Return whether the reader was still there to take it all."""
        async with self._lock:
            rest = memoryview(data)
            while rest and not self.closed:
                try:
                    rest = rest[os.write(self._fd, rest[:CHUNK_BYTES]) :]
                except BlockingIOError:
                    await self._writable()
                except BrokenPipeError:
                    self.close()
            if close:
                self.close()
            return not rest

    async def _writable(self) -> None:
        self._wake.clear()
        self._loop.add_writer(self._fd, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            if not self.closed:
                self._loop.remove_writer(self._fd)
