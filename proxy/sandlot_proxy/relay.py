"""Carry an allowed request to its host: a tunnel for CONNECT, or one exchange of plain HTTP."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from sandlot_protocol.tasks import spawn
from sandlot_proxy.destinations import Destination
from sandlot_proxy.exchange import CHUNK_BYTES, ESTABLISHED, IDLE_SECONDS, Denial, Peer, headers_without

_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade", b"host"}
_HALF_CLOSED_SECONDS = 60


async def tunnel(client: Peer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        await client.send(ESTABLISHED)
        writer.write(client.http.trailing_data[0])
        await _splice(client, reader, writer)
    finally:
        writer.transport.abort()


async def _splice(client: Peer, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    loop, idle_seconds = asyncio.get_running_loop(), IDLE_SECONDS

    def extend() -> None:
        if not idle.expired():
            idle.reschedule(loop.time() + idle_seconds)

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while chunk := await source.read(CHUNK_BYTES):
            extend()
            sink.write(chunk)
            await sink.drain()

    async def send() -> None:
        nonlocal idle_seconds
        with suppress(OSError):
            await copy(client.reader, writer)
            writer.write_eof()
        idle_seconds = _HALF_CLOSED_SECONDS
        extend()

    async with asyncio.timeout(idle_seconds) as idle:
        sending = spawn("tunnel", send())
        try:
            await copy(reader, client.writer)
        finally:
            sending.cancel()


async def forward(client: Peer, request: h11.Request, destination: Destination, server: Peer) -> None:
    url = urlsplit(request.target.decode())
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    # The Host is the one that was checked, so that a shared server cannot be asked for another of its sites.
    headers = [
        (b"Host", url.netloc.rpartition("@")[2].encode()),
        (b"Connection", b"close"),
        *headers_without(request, _HOP_BY_HOP),
    ]
    # A server may answer before it has the whole body.
    sending = spawn(
        "upload", _upload(client, h11.Request(method=request.method, target=target, headers=headers), server)
    )
    try:
        await _download(server, client)
    except (OSError, h11.ProtocolError):
        raise Denial(502, f"{destination} is allowed, but it gave no whole HTTP reply.") from None
    finally:
        server.writer.transport.abort()
        sending.cancel()
        await asyncio.wait([sending])


async def _upload(client: Peer, request: h11.Request, server: Peer) -> None:
    with suppress(OSError, h11.ProtocolError):
        await server.send(request)
        async for chunk in client.body():
            await server.send(h11.Data(chunk))
        await server.send(h11.EndOfMessage())
        # A client that has given up must not keep one of its sandbox's connections until the server answers.
        if early := await client.reader.read(CHUNK_BYTES):
            client.http.receive_data(early)
            return
    asyncio.get_running_loop().call_later(_HALF_CLOSED_SECONDS, server.writer.transport.abort)


async def _download(server: Peer, client: Peer) -> None:
    while isinstance(reply := await server.receive(), h11.InformationalResponse):
        if client.http.they_are_waiting_for_100_continue:
            await client.send(h11.InformationalResponse(status_code=100, headers=[]))
    if not isinstance(reply, h11.Response):
        raise ConnectionResetError
    await client.send(
        h11.Response(status_code=reply.status_code, reason=reply.reason, headers=headers_without(reply, _HOP_BY_HOP))
    )
    async for chunk in server.body():
        await client.send(h11.Data(chunk))
    await client.send(h11.EndOfMessage())
