"""What comes through a tunnel, from a server inside the sandbox."""

import asyncio
import base64
import hashlib
import re
import socket
from urllib.parse import urlsplit

import h11
import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from sandlot_gateway.forwarding import inner_socket, relay
from sandlot_proxy.exchange import Peer
from support.guest_routes import BOX, ROUTES, verdict
from support.mocks.guest import Flood, only, open_tunnel, write

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def preview(fleet):
    return urlsplit(fleet.ask("POST", f"{BOX}/tickets", {"purpose": "preview", "port": 8000}).json()["url"]).path


def serving(first, then=b""):
    async def serve(channel, request):
        await open_tunnel(channel)
        await (Flood(first, then)(channel, request) if then else write(channel, first))
        channel.close()

    return only(["tunnel"], serve)


@pytest.mark.parametrize(
    "reply",
    [
        (b"\0\xff not HTTP\r\n\r\n",),
        (b"HTTP/1.1 999 Odd\r\n\r\n",),
        (b"HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n",),
        (OK + b"Content-Length: -1\r\n\r\n",),
        (OK + b"A: b\rSet-Cookie: forged\r\n\r\n",),
        (OK, b"A: b\r\n"),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
    ],
    ids=["no HTTP", "odd status", "upgrade", "bad length", "bare CR", "endless head", "endless interim replies"],
)
def test_a_false_http_reply_is_a_problem_document(fleet, preview, reply):
    fleet.behave(serving(*reply))
    for request in (("GET", preview), ROUTES["cdp"][0]):
        answer = fleet.ask(*request)
        assert (verdict(answer), answer.status) == ("failed", 502)


def test_a_header_with_control_characters_is_left_out(fleet, preview):
    fleet.behave(serving(OK + b"A: \x1b[2J\r\nB: b\r\n Set-Cookie: forged\r\nContent-Length: 2\r\n\r\nhi"))
    answer = fleet.ask("GET", preview)
    assert (answer.status, answer.data, answer.headers["B"]) == (200, b"hi", "b Set-Cookie: forged")
    assert not {"a", "set-cookie"} & set(answer.headers)


@pytest.mark.parametrize("status", [204, 304])
def test_a_reply_that_has_no_body_may_claim_one(fleet, preview, status):
    fleet.behave(serving(b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\nhello" % status))
    answer = fleet.ask("GET", preview)
    assert (answer.status, answer.data) == (status, b"")


@pytest.mark.parametrize("rest", [b"Content-Length: 99999999999\r\n\r\nhi", CHUNKED + b"2\r\nhi\r\nzz\r\n"])
def test_a_page_that_is_cut_short_is_not_taken_for_whole(fleet, preview, rest):
    fleet.behave(serving(OK + rest))
    with fleet.sending("GET", preview) as connection:
        received = connection.sock.makefile("rb").read()
    assert received.endswith((b"\r\n\r\nhi", b"2\r\nhi\r\n"))


def test_an_endless_answer_from_the_browser_is_cut_at_its_limit(fleet):
    fleet.behave(serving(OK + b"\r\n", bytes(65_536)))
    assert "more than" in fleet.ask(*ROUTES["cdp"][0]).json()["detail"]


async def _chunks_before_a_turn(chunks):
    count, turn = 0, None
    async for _ in chunks:
        count, turn = count + 1, turn or asyncio.create_task(asyncio.sleep(0))
        if turn.done():
            break
    return count


def test_tiny_chunks_of_a_page_leave_turns_for_other_work():
    async def main():
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(OK + CHUNKED + b"1\r\nx\r\n" * 2000 + b"0\r\n\r\n")
            async with relay.http(ours, "GET", b"/", [(b"host", b"a")]) as reply:
                return await _chunks_before_a_turn(reply.body)

    assert asyncio.run(main()) < 500


def test_tiny_chunks_to_the_proxy_leave_turns_for_other_work():
    async def main():
        reader = asyncio.StreamReader()
        reader.feed_data(b"POST / HTTP/1.1\r\nHost: a\r\n" + CHUNKED + b"1\r\nx\r\n" * 2000 + b"0\r\n\r\n")
        peer = Peer(h11.SERVER, reader, None)
        await peer.receive()
        return await _chunks_before_a_turn(peer.body())

    assert asyncio.run(main()) < 500


def websocket_serving(behaviour):
    async def serve(channel, request):
        key = re.search(rb"(?i)sec-websocket-key: (\S+)", await open_tunnel(channel))[1]
        proof = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
        head = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n"
        await write(channel, head % proof)
        await behaviour(channel, request)

    return serve


@pytest.mark.parametrize(
    ("first", "unit"),
    [
        (b"\x82\x7f" + (2**62).to_bytes(8), bytes(1000)),
        (b"\x81\x01\xff", bytes(1000)),
        (b"\x02\x00", b"\x00\x00"),
        (b"", b"\x89\x7d" + bytes(125)),
    ],
    ids=["huge length", "not UTF-8", "endless empty fragments", "pings, and reads no pong"],
)
def test_a_websocket_that_would_fill_memory_is_closed(fleet, preview, monkeypatch, first, unit):
    monkeypatch.setattr(inner_socket, "_MAX_FRAGMENTS", 5000)
    fleet.behave(websocket_serving(flood := Flood(first, unit)))
    url = f"ws://127.0.0.1:{fleet.preview_port}{preview}"
    with connect(url, proxy=None) as outer, pytest.raises(ConnectionClosedError):
        outer.recv(60)
    assert flood.sent < 64 * 2**20


def test_a_redirect_in_place_of_a_websocket_is_not_followed(fleet, preview):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        bait.setblocking(False)
        fleet.behave(serving(b"HTTP/1.1 302 X\r\nLocation: ws://127.0.0.1:%d/\r\n\r\n" % bait.getsockname()[1]))
        with pytest.raises(InvalidStatus, match="502"):
            connect(f"ws://127.0.0.1:{fleet.preview_port}{preview}", proxy=None)
        with pytest.raises(BlockingIOError):
            bait.accept()
