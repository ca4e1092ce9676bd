"""HTTP/1.1 for httpx, straight on asyncio and httptools.

aiohttp would make every program take a third longer to start, and `import sandlot` miss its benchmark's target.
httpx's own transport triples the client's CPU time for a call, so it is used only through a proxy.
"""

import asyncio
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable

import httptools
import httpx

# Shorter than the gateway's own keep-alive, so that it never closes a connection just as we reuse it.
IDLE_SECONDS = 30
IDLE_CONNECTIONS = 32
_PIECE_BYTES = 1024 * 1024
_MAX_HEAD_BYTES = 256 * 1024
_MAX_UNREAD_PIECES = 8


class _ParsedResponse:
    """What httptools has parsed of one response so far."""

    def __init__(self) -> None:
        self.parser = httptools.HttpResponseParser(self)
        self.headers: list[tuple[bytes, bytes]] = []
        self.status = 0
        self.unread: deque[bytes] = deque()
        self.is_complete = False
        self.keeps_connection = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        if (status := self.parser.get_status_code()) >= 200:
            self.status, self.keeps_connection = status, self.parser.should_keep_alive()
        else:
            self.headers.clear()

    def on_body(self, piece: bytes) -> None:
        self.unread.append(piece)

    def on_message_complete(self) -> None:
        self.is_complete = bool(self.status)

    def on_eof(self) -> None:
        has_length = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
        self.is_complete |= bool(self.status) and not has_length


class _HttpConnection(asyncio.Protocol):
    """One connection, which carries one exchange at a time."""

    def __init__(self) -> None:
        self.problem: str | None = None
        self.idle_since = 0.0
        self._reply = _ParsedResponse()
        self._head_bytes_left = 0
        self._is_sent = False
        self._is_writable = True
        self._changed = asyncio.Event()

    @property
    def is_reusable(self) -> bool:
        return self._is_sent and self._reply.is_complete and self._reply.keeps_connection and not self.problem

    async def exchange(self, request: httpx.Request, timeout: dict[str, float | None]) -> _ParsedResponse:
        """Return once the reply's head has come. A refusal cuts an upload short."""
        reply = self._reply = _ParsedResponse()
        self._head_bytes_left, self._is_sent = _MAX_HEAD_BYTES, False
        async for piece in _encoded(request):
            await self._until(lambda: self._is_writable or reply.status, timeout["write"])
            if self.problem or reply.status >= 300:
                break
            self._transport.write(piece)
        else:
            self._is_sent = True
        await self._until(lambda: reply.status, timeout["read"])
        return reply

    async def body(self, seconds: float | None) -> AsyncIterator[bytes]:
        reply = self._reply
        while reply.unread or not reply.is_complete:
            if reply.unread:
                yield reply.unread.popleft()
            else:
                self._transport.resume_reading()
                await self._until(lambda: reply.unread or reply.is_complete, seconds)

    def close(self) -> None:
        self._transport.abort()

    async def _until(self, is_ready: Callable[[], object], seconds: float | None) -> None:
        while not is_ready():
            if self.problem:
                raise httpx.ReadError(self.problem)
            self._changed.clear()
            try:
                async with asyncio.timeout(seconds):
                    await self._changed.wait()
            except TimeoutError:
                raise httpx.ReadTimeout(f"nothing moved for {seconds} s") from None

    def _fail(self, problem: str) -> None:
        self.problem = self.problem or problem
        self._changed.set()
        self.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        reply = self._reply
        if reply.is_complete:
            return self._fail("it sent more than was asked for")
        try:
            reply.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._fail("its reply is not HTTP")
        self._head_bytes_left -= len(data)
        if not reply.status and self._head_bytes_left < 0:
            return self._fail("its reply's headers are too long")
        if len(reply.unread) > _MAX_UNREAD_PIECES and not reply.is_complete:
            self._transport.pause_reading()
        return self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if not (exc or self.problem):
            self._reply.on_eof()
        self.problem = self.problem or str(exc or "it closed the connection")
        self._changed.set()

    def pause_writing(self) -> None:
        self._is_writable = False

    def resume_writing(self) -> None:
        self._is_writable = True
        self._changed.set()


async def _encoded(request: httpx.Request) -> AsyncIterator[bytes | memoryview]:
    lines = [b"%s %s HTTP/1.1" % (request.method.encode(), request.url.raw_path), *map(b": ".join, request.headers.raw)]
    head = b"\r\n".join([*lines, b"\r\n"])
    if isinstance(request.stream, httpx.ByteStream):
        content = memoryview(request.content)
        yield head + content[:_PIECE_BYTES]
        for start in range(_PIECE_BYTES, len(content), _PIECE_BYTES):
            yield content[start : start + _PIECE_BYTES]
        return
    assert isinstance(request.stream, httpx.AsyncByteStream)
    yield head
    async for piece in request.stream:
        if piece:
            yield b"%x\r\n%s\r\n" % (len(piece), piece)
    yield b"0\r\n\r\n"


class _Body(httpx.AsyncByteStream):
    def __init__(
        self, connection: _HttpConnection, seconds: float | None, release: Callable[[_HttpConnection], None]
    ) -> None:
        self._connection = connection
        self._seconds = seconds
        self._release = release

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._connection.body(self._seconds)

    async def aclose(self) -> None:
        self._release(self._connection)


class DirectTransport(httpx.AsyncBaseTransport):
    """For one gateway, on one event loop."""

    def __init__(self, tls: ssl.SSLContext | None, unix_socket: str | None) -> None:
        self._tls = tls
        self._unix_socket = unix_socket
        self._idle: deque[_HttpConnection] = deque()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeout = request.extensions["timeout"]
        connection = self._take_idle() or await self._connect(request.url, timeout["connect"])
        try:
            reply = await connection.exchange(request, timeout)
        except BaseException:
            connection.close()
            raise
        body = _Body(connection, timeout["read"], self._release)
        return httpx.Response(reply.status, headers=reply.headers, stream=body, request=request)

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()
        await asyncio.sleep(0)  # Their sockets close in the loop's next turn.

    def _take_idle(self) -> _HttpConnection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_reusable and time.monotonic() < connection.idle_since + IDLE_SECONDS:
                return connection
            connection.close()
        return None

    def _release(self, connection: _HttpConnection) -> None:
        if connection.is_reusable and len(self._idle) < IDLE_CONNECTIONS:
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
        else:
            connection.close()

    async def _connect(self, url: httpx.URL, seconds: float | None) -> _HttpConnection:
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(seconds):
                if self._unix_socket:
                    return (await loop.create_unix_connection(_HttpConnection, self._unix_socket))[1]
                host, port = url.raw_host.decode(), url.port or (443 if self._tls else 80)
                return (
                    await loop.create_connection(_HttpConnection, host, port, ssl=self._tls, happy_eyeballs_delay=0.25)
                )[1]
        except (OSError, ValueError, OverflowError) as error:
            raise httpx.ConnectError(str(error) or "the connection timed out") from error
