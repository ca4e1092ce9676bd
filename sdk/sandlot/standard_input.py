"""A run's standard input: in its request if it is small, and otherwise piece by piece while the run goes on."""

import asyncio
import base64
import functools
from collections.abc import AsyncIterator, Callable
from typing import Any, BinaryIO

from sandlot.connection import Connection
from sandlot.errors import GatewayError, InvalidRequestError, SandboxGoneError, SandboxNotFoundError, SandlotError
from sandlot.models.fields import MAX_TIMEOUT_SECONDS
from sandlot.threads import in_thread

Stdin = str | bytes | BinaryIO
Pieces = AsyncIterator[bytes]

SMALL_BYTES = 512 * 1024
"""In base64, this fits in the smallest body that a gateway can be limited to."""
LARGE_BYTES = 23 * 1024 * 1024
"""In base64, this fits in the default body."""
_PIECE_BYTES = 1024 * 1024
_READ_BYTES = 64 * 1024
_GRACE_SECONDS = 60


def prepare(stdin: Stdin | None, max_inline_bytes: int) -> tuple[dict[str, Any], Pieces | None]:
    """The request's fields, and what is left to `feed`."""
    if stdin is not None and hasattr(stdin, "read"):
        # From a pipe, `read1` gives what has come so far, where `read` would wait for more.
        return {"keepStdinOpen": True}, read_ahead(getattr(stdin, "read1", stdin.read))
    data = _as_bytes(stdin or b"")
    if len(data) > max_inline_bytes:
        return {"keepStdinOpen": True}, _split(data)
    return {"stdin": base64.b64encode(data).decode() or None, "keepStdinOpen": False}, None


async def feed(connection: Connection, run: str, pieces: Pieces, seconds: float | None) -> None:
    """Send each piece once the last was taken, for as long as the run may last, and then end its input.

    If this raises, stdin is left open, so that the code cannot take a part for the whole. The caller must stop it.
    """
    seconds = min(seconds or MAX_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
    send = functools.partial(
        write, connection, run, wait=seconds + _GRACE_SECONDS, timeout=seconds + 2 * _GRACE_SECONDS
    )
    try:
        async for piece in pieces:
            await send(piece, close=False)
        await send(b"", close=True)
    except (SandboxGoneError, SandboxNotFoundError):
        return  # The Result says so.
    except InvalidRequestError:
        raise
    except SandlotError as error:
        if error.code != "stdin_closed":
            raise GatewayError(f"Input may have been lost, so the code was stopped. {error}") from None


async def write(
    connection: Connection,
    run: str,
    data: bytes | str | Pieces,
    *,
    close: bool,
    wait: float | None = None,
    **options: object,
) -> None:
    """Data that was sent again could be read twice, but stdin can be closed any number of times."""
    send = connection.request_once if data else connection.request
    params = {"close": close, **({"wait": wait} if wait else {})}
    await send("POST", f"{run}/stdin", params=params, content=data, **options)


def _as_bytes(data: Any) -> bytes:
    try:
        return data if isinstance(data, bytes) else data.encode() if isinstance(data, str) else bytes(memoryview(data))
    except (TypeError, UnicodeError) as error:
        raise InvalidRequestError(f"stdin: give bytes, valid text or an open file: {error}") from None


async def _split(data: bytes) -> Pieces:
    for start in range(0, len(data), _PIECE_BYTES):
        yield data[start : start + _PIECE_BYTES]


async def read_ahead(read: Callable[[int], Any]) -> Pieces:
    """A pipe gives little at a time, so all that is read while one piece is on its way makes up the next."""
    reads = asyncio.Queue[asyncio.Future[bytes]](_PIECE_BYTES // _READ_BYTES)

    async def fill() -> None:
        while True:
            await asyncio.wait([reading := in_thread(lambda: _as_bytes(read(_READ_BYTES)))])
            await reads.put(reading)
            if reading.exception() or not reading.result():
                return

    filling = asyncio.create_task(fill())
    try:
        while True:
            chunks = [(await reads.get()).result(), *(reads.get_nowait().result() for _ in range(reads.qsize()))]
            if piece := b"".join(chunks):
                yield piece
            if not chunks[-1]:
                return
    finally:
        filling.cancel()
