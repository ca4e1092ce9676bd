"""Carry HTTP and WebSocket between a caller and a server inside a sandbox, which may be hostile."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import h11
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.typing import Subprotocol

from sandlot.errors import SandlotError
from sandlot_core import buffers
from sandlot_core.guests.link import UpstreamError
from sandlot_gateway.forwarding.inner_socket import InnerSocket
from sandlot_gateway.limits.connections import MAX_MESSAGE_BYTES
from sandlot_gateway.limits.metering import frame_size
from sandlot_protocol.framing import CHUNK_BYTES

_MAX_HEADS = 16
_GOING_AWAY, _INTERNAL_ERROR = 1001, 1011

Headers = Sequence[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Headers
    body: AsyncIterator[bytes]

    async def read(self, limit: int) -> bytes:
        data, has_more = await buffers.read_up_to(self.body, limit)
        if has_more:
            raise UpstreamError(f"The server in the sandbox sent more than {limit:,} bytes.")
        return data


@asynccontextmanager
async def http(
    tunnel: socket.socket, method: str, target: bytes, headers: Headers, body: AsyncIterator[bytes] | None = None
) -> AsyncIterator[Reply]:
    """One exchange, with nothing decoded or held back. It closes the tunnel."""
    reader, writer = await asyncio.open_connection(sock=tunnel, limit=CHUNK_BYTES)
    parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=128 * 1024)

    async def send() -> None:
        try:
            if body:
                async for chunk in body:
                    writer.write(parser.send(h11.Data(chunk)))
                    await writer.drain()
            writer.write(parser.send(h11.EndOfMessage()))
        except OSError:
            return  # The server may have answered without reading it all.
        except Exception:
            writer.transport.abort()

    async def next_event() -> object:
        await asyncio.sleep(0)  # One read may hold tens of thousands of chunks.
        try:
            while (event := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(await reader.read(CHUNK_BYTES))
        except (h11.ProtocolError, OSError):
            raise UpstreamError("The server in the sandbox hung up, or does not speak HTTP.") from None
        return event

    async def chunks() -> AsyncIterator[bytes]:
        while isinstance(event := await next_event(), h11.Data):
            yield bytes(event.data)

    try:
        writer.write(parser.send(h11.Request(method=method, target=target, headers=list(headers))))
    except h11.ProtocolError as error:
        writer.transport.abort()
        raise UpstreamError(f"The request cannot be passed on: {error}.") from None
    sending = asyncio.create_task(send())
    try:
        for _ in range(_MAX_HEADS):
            if not isinstance(head := await next_event(), h11.InformationalResponse):
                break
        if not isinstance(head, h11.Response):
            raise UpstreamError("The server in the sandbox hung up without a reply.")
        yield Reply(head.status_code, list(head.headers), chunks())
    finally:
        sending.cancel()
        writer.transport.abort()


@asynccontextmanager
async def websocket(
    tunnel: socket.socket, url: str, headers: Sequence[tuple[str, str]] = (), protocols: Sequence[str] = ()
) -> AsyncIterator[ClientConnection]:
    """`url` gives only the Host and the path. It sends no pings: a busy sandbox is slow to answer them."""
    try:
        inner = await _Direct(
            url,
            sock=tunnel,
            proxy=None,
            additional_headers=list(headers),
            subprotocols=[Subprotocol(name) for name in protocols] or None,
            user_agent_header=None,
            compression=None,
            open_timeout=60,
            close_timeout=2,
            ping_interval=None,
            max_size=MAX_MESSAGE_BYTES,
            max_queue=4,
            create_connection=InnerSocket,
        )
    except (WebSocketException, OSError, ValueError) as error:
        tunnel.close()
        raise UpstreamError(f"The server in the sandbox did not open a WebSocket: {str(error)[:200]}") from None
    try:
        yield inner
    except BaseException:
        inner.transport.abort()
        raise
    await inner.close()


class _Direct(connect):
    def process_redirect(self, exc: Exception) -> Exception | str:
        """A redirect from a sandbox must never make the gateway connect anywhere."""
        return exc


async def join(outer: WebSocket, inner: ClientConnection, rewrite: Callable[[str], str] | None = None) -> None:
    """Accept the caller, and pass messages both ways until one side closes. `rewrite` edits the caller's text."""

    async def inward() -> None:
        with suppress(ConnectionClosed):
            while (message := await outer.receive())["type"] != "websocket.disconnect":
                text = message.get("text")
                await inner.send(message["bytes"] if text is None else rewrite(text) if rewrite else text)
            await inner.close(_sendable(message.get("code")), (message.get("reason") or "")[:30])
        await asyncio.Event().wait()  # The other direction ends it, once it has passed on what is left.

    async def outward() -> None:
        holding, unread = buffers.current(), 0
        with suppress(ConnectionClosed):
            async for data in inner:
                await (outer.send_text(data) if isinstance(data, str) else outer.send_bytes(data))
                # The server takes a message once the one before it has left.
                if holding:
                    holding.add(-unread)
                unread = frame_size(data)
        await outer.close(_sendable(inner.close_code), inner.close_reason)

    await outer.accept(inner.subprotocol)
    await first_of(inward(), outward())


def _sendable(code: int | None) -> int:
    """Some codes only describe a close, and cannot be sent."""
    return 1000 if code == 1005 else _INTERNAL_ERROR if code in (None, 1006, 1015) else code or _GOING_AWAY


async def first_of(*directions: Awaitable[None]) -> None:
    """Run both directions of a WebSocket until one ends. The caller's leaving is no error."""
    tasks = [asyncio.ensure_future(direction) for direction in directions]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with suppress(WebSocketDisconnect, RuntimeError):
            for task in done:
                task.result()
    finally:
        for task in tasks:
            task.cancel()


@asynccontextmanager
async def closing_on_error(outer: WebSocket) -> AsyncIterator[None]:
    """Once a WebSocket is accepted, an error can only be told in its close frame."""
    try:
        yield
    except SandlotError as error:
        if outer.application_state.name != "CONNECTED":
            raise
        with suppress(WebSocketDisconnect, RuntimeError):
            await outer.close(_INTERNAL_ERROR, str(error).encode()[:120].decode(errors="ignore"))
