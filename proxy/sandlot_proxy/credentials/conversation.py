"""Carry HTTP/1.1 between a sandbox and a host, inside TLS. Each direction has a task, and neither waits for a body."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import chain

import h11

from sandlot_proxy.credentials.substitution import MaskedStream, Substitution
from sandlot_proxy.destinations import Destination
from sandlot_proxy.exchange import CHUNK_BYTES, IDLE_SECONDS, Denial, Headers, Peer, headers_without

# A compressed reply could not be searched, and no other protocol may take over, or skip a header of the body's length.
_REPLACED = {b"accept-encoding", b"te", b"sec-websocket-extensions", b"connection", b"upgrade"}
# How long the last word of a read waits for its rest. A WebSocket's message is often waited for, and seldom split.
_BODY_HOLD_SECONDS, _WEBSOCKET_HOLD_SECONDS = 0.25, 0.01
_EVENTS_AT_ONCE = 64
_DONE = {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}


class Conversation:
    def __init__(
        self,
        client: Peer,
        server: Peer,
        destination: Destination,
        substitution: Callable[[], Awaitable[Substitution]],
        record: Callable[[set[str]], None],
    ) -> None:
        self._client = client
        self._server = server
        self._destination = destination
        self._latest_substitution = substitution
        self._record = record
        self._substitution = Substitution({})
        self._body = MaskedStream(self._substitution)
        self._answered = asyncio.Event()
        self._idle = asyncio.timeout(IDLE_SECONDS)
        self._extended_at = 0.0

    async def run(self) -> None:
        """It ends when either side closes. A server's error is not described, since that could quote a value."""
        async with self._idle:
            tasks = [asyncio.create_task(self._send_requests()), asyncio.create_task(self._send_replies())]
            try:
                await next(asyncio.as_completed(tasks))
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        # Many clients read no reply, not even an early refusal, until they have sent their whole body.
        if self._client.http.states[h11.CLIENT] is h11.SEND_BODY:
            await self._client.linger()

    async def _send_requests(self) -> None:
        client, server = self._client, self._server
        while client.http.their_state is not h11.SWITCHED_PROTOCOL:
            output, used = [], set[str]()
            for event in await self._events(client):
                if isinstance(event, h11.Request):
                    event, used = await self._with_values(event)
                elif isinstance(event, h11.EndOfMessage):
                    event = h11.EndOfMessage()
                elif event is h11.PAUSED:
                    await self._answered.wait()
                    self._answered.clear()
                    break
                elif not isinstance(event, h11.Data):
                    return
                output.append(server.http.send(event) or b"")
            server.writer.write(b"".join(output))
            if used:
                self._record(used)
            self._start_next_cycle()
            await self._drain_to_server()
        server.writer.write(client.http.trailing_data[0])
        while data := await self._read(client):
            server.writer.write(data)
            await self._drain_to_server()

    async def _drain_to_server(self) -> None:
        try:
            await self._server.writer.drain()
        except OSError:
            await asyncio.Future()  # The other task passes on what the server said before it closed.

    async def _with_values(self, request: h11.Request) -> tuple[h11.Request, set[str]]:
        given = {name.lower(): value for name, value in request.headers.raw_items()}
        # A server that hosts several sites would hand the value to the one that the request names.
        is_own_host = b"host" in given and Destination.parse(given[b"host"].decode("latin-1"), 443) == self._destination
        if not is_own_host or not request.target.startswith(b"/"):
            raise Denial(421, f"This connection is to {self._destination}, and the request names another host.")
        self._substitution = await self._latest_substitution()
        self._body = MaskedStream(self._substitution)
        headers, used = self._substitution.insert(headers_without(request, _REPLACED))
        headers += [(b"Accept-Encoding", b"identity"), *_connection_headers(given)]
        return h11.Request(method=request.method, target=request.target, headers=headers), used

    async def _send_replies(self) -> None:
        client, server = self._client, self._server
        try:
            while server.http.their_state is not h11.SWITCHED_PROTOCOL:
                events = await self._events(server, _BODY_HOLD_SECONDS if self._body.held else None)
                if events and not isinstance(events[0], h11.Event):  # It sent more than its reply.
                    return
                output = [each for event in events for each in self._masked(event)]
                client.writer.write(b"".join(map(self._encoded, output if events else [h11.Data(self._body.flush())])))
                if {h11.MUST_CLOSE, h11.CLOSED} & {server.http.their_state, client.http.our_state}:
                    return
                self._start_next_cycle()
                await client.writer.drain()
            self._answered.set()
            await self._send_frames()
        except h11.ProtocolError:
            # Clients retry when an idle connection has just been closed, so that is passed on as it is.
            if not server.reader.at_eof():
                raise Denial(502, f"{self._destination} is allowed, but it gave no valid HTTP reply.") from None

    def _masked(self, event: object) -> list[h11.Event]:
        mask = self._substitution.mask
        if isinstance(event, h11.Response | h11.InformationalResponse):
            # Making a new event checks each header again, which takes longer than this search.
            if mask(text := b"\n".join([event.reason, *chain(*event.headers.raw_items())])) == text:
                return [event]
            headers = [(mask(name), mask(value)) for name, value in event.headers.raw_items()]
            return [type(event)(status_code=event.status_code, reason=mask(event.reason), headers=headers)]
        if isinstance(event, h11.Data):
            return [h11.Data(self._body.feed(event.data))]
        return [h11.Data(self._body.flush()), h11.EndOfMessage()] if isinstance(event, h11.EndOfMessage) else []

    def _encoded(self, event: h11.Event) -> bytes:
        """An empty chunk would end a chunked body."""
        return b"" if isinstance(event, h11.Data) and not event.data else self._client.http.send(event) or b""

    async def _send_frames(self) -> None:
        """A server's WebSocket frames hold their payloads as they are."""
        writer, frames = self._client.writer, self._body
        writer.write(frames.feed(self._server.http.trailing_data[0]))
        while (data := await self._read(self._server, _WEBSOCKET_HOLD_SECONDS if frames.held else None)) != b"":
            writer.write(frames.feed(data) if data else frames.flush())
            await writer.drain()
        writer.write(frames.flush())

    def _start_next_cycle(self) -> None:
        if self._client.http.states == self._server.http.states == _DONE:
            self._client.http.start_next_cycle()
            self._server.http.start_next_cycle()
            self._answered.set()

    async def _events(self, peer: Peer, seconds: float | None = None) -> list[object]:
        """Those that have arrived, to the end of a message, so that they leave in one write. None after `seconds`."""
        while (event := peer.http.next_event()) is h11.NEED_DATA:
            if (data := await self._read(peer, seconds)) is None:
                return []
            peer.http.receive_data(data)
        events: list[object] = [event]
        while isinstance(event, h11.Request | h11.Response | h11.Data) and len(events) < _EVENTS_AT_ONCE:
            if (event := peer.http.next_event()) is h11.NEED_DATA:
                return events
            events.append(event)
        if not isinstance(event, h11.EndOfMessage):
            await asyncio.sleep(0)  # One read may hold tens of thousands of chunks.
        return events

    async def _read(self, peer: Peer, seconds: float | None = None) -> bytes | None:
        if (now := asyncio.get_running_loop().time()) > self._extended_at + 1 and not self._idle.expired():
            self._extended_at = now
            self._idle.reschedule(now + IDLE_SECONDS)
        if seconds is None:
            return await peer.reader.read(CHUNK_BYTES)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await peer.reader.read(CHUNK_BYTES)
        return None


def _connection_headers(given: dict[bytes, bytes]) -> Headers:
    if given.get(b"upgrade", b"").lower() == b"websocket":
        return [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    return [(b"Connection", b"close")] if b"close" in given.get(b"connection", b"").lower() else []
