"""A terminal in a sandbox, for programs that need one and for people."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from sandlot.blocking import blocking
from sandlot.connection import checked, parse
from sandlot.errors import GatewayError, SandboxUnavailableError
from sandlot.models.terminal import Resize, TerminalEvent
from sandlot_protocol.framing import CHUNK_BYTES

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection


class AsyncTerminal:
    """Closing it hangs up the shell and its jobs. Iterating gives its output until it exits."""

    def __init__(self, socket: ClientConnection) -> None:
        self.exit_code: int | None = None
        self._socket = socket
        self._closed = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.read():
            yield data

    async def read(self, *, timeout: float | None = None) -> bytes:
        """The next output, or b"" once it has exited. Raises TimeoutError if none comes in time."""
        from websockets.exceptions import ConnectionClosed

        while self.exit_code is None and not self._closed:
            try:
                async with asyncio.timeout(timeout):
                    frame = await self._socket.recv()
            except ConnectionClosed as closed:
                if self._closed:
                    break
                if closed.rcvd and closed.rcvd.reason:
                    raise SandboxUnavailableError(closed.rcvd.reason) from None
                raise GatewayError("The terminal's connection was lost.") from None
            if isinstance(frame, bytes):
                return frame
            self.exit_code = parse(TerminalEvent, frame).exit_code
        return b""

    async def write(self, keys: bytes | str) -> None:
        """Type. Enter is "\\n", and Ctrl-C is "\\x03"."""
        data = keys.encode() if isinstance(keys, str) else keys
        for start in range(0, len(data), CHUNK_BYTES):
            await self._send(data[start : start + CHUNK_BYTES])

    async def resize(self, rows: int, cols: int) -> None:
        with checked():
            size = Resize(type="resize", rows=rows, cols=cols)
        await self._send(size.model_dump_json())

    async def close(self) -> None:
        self._closed = True
        await self._socket.close()

    async def _send(self, frame: bytes | str) -> None:
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):  # `read` tells how it ended.
            await self._socket.send(frame)


class Terminal:
    """Closing it hangs up the shell and its jobs. Iterating gives its output until it exits."""

    def __init__(self, twin: AsyncTerminal) -> None:
        self._async = twin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    @property
    def exit_code(self) -> int | None:
        return self._async.exit_code

    read = blocking(AsyncTerminal.read)
    write = blocking(AsyncTerminal.write)
    resize = blocking(AsyncTerminal.resize)
    close = blocking(AsyncTerminal.close)
