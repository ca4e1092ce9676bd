"""The SDK's HTTP and the gateway's kept connections to guests, against servers that misbehave."""

import asyncio
import json
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

import pytest

from sandlot import AsyncSandbox, connection
from sandlot.connection import Connection, Dropped
from sandlot.endpoint import Endpoint
from sandlot.errors import FileMissingError, SandlotError
from sandlot.files import AsyncFiles
from sandlot_protocol.client import Guest
from sandlot_protocol.framing import Channel, Frame
from sandlot_protocol.handshake import greet_caller
from sandlot_protocol.messages.base import Message, Request

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"


@asynccontextmanager
async def listening(answer, **options):
    """Gives the port, and a list with an entry for each connection."""
    seen = []

    async def accept(reader, writer):
        seen.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await answer(reader, writer)
        writer.close()

    async with await asyncio.start_server(accept, "127.0.0.1", 0, **options) as server:
        yield server.sockets[0].getsockname()[1], seen
        for writer in seen:
            writer.close()


def replying(reply, times=1, heard=None):
    async def answer(reader, writer):
        for _ in range(times):
            head = await reader.readuntil(b"\r\n\r\n")
            if heard is not None:
                heard.append(head)
            writer.write(reply)
            await writer.drain()

    return answer


def to(port, base="http://127.0.0.1"):
    return Connection(Endpoint(f"{base}:{port}", "key"))


def get(answer, **options):
    async def main():
        async with listening(answer) as (port, _):
            return await to(port).request_once("GET", "/x", **options)

    return asyncio.run(main())


@pytest.mark.parametrize(
    "reply",
    [
        HELLO,
        OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
        b"HTTP/1.0 200 OK\r\n\r\nhello",
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + HELLO,
    ],
    ids=["length", "chunked", "until closed", "after a hint"],
)
def test_each_framing_of_a_body_is_read(reply):
    assert get(replying(reply)) == b"hello"


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"SSH-2.0-x\r\n",
        HELLO[:-1],
        OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n",
        OK + b"A: b\r\n" * 200_000,
    ],
    ids=["nothing", "not HTTP", "short", "unfinished chunks", "endless headers"],
)
def test_a_broken_reply_is_never_taken_for_a_whole_one(reply):
    with pytest.raises(Dropped):
        get(replying(reply))


def test_silence_times_out():
    with pytest.raises(Dropped, match="nothing moved"):
        get(lambda reader, _: reader.read(), timeout=0.05)


def test_a_connection_is_used_again_until_the_server_closes_it():
    async def main():
        async with listening(replying(HELLO, times=3)) as (port, seen):
            assert [await to(port).request("GET", "/x") for _ in range(5)] == [b"hello"] * 5
            return len(seen)

    assert asyncio.run(main()) == 2


def test_a_refusal_ends_an_upload_that_would_never_end():
    async def refuse(reader, writer):
        await replying(b"HTTP/1.1 413 No\r\nContent-Length: 4\r\n\r\nfull")(reader, writer)
        await asyncio.Event().wait()

    async def endless():
        while True:
            yield bytes(65536)

    with pytest.raises(SandlotError, match=r"HTTP 413.*full"):
        get(refuse, content=endless())


@pytest.mark.parametrize(("exempt", "target"), [("", b"http://127.0.0.1:"), ("127.0.0.1", b"/api/v1/x")])
def test_the_proxy_variables_are_honoured(monkeypatch, exempt, target):
    heard = []

    async def main():
        async with listening(replying(HELLO, heard=heard)) as (port, _):
            monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{port}")
            monkeypatch.setenv("no_proxy", exempt)
            return await to(port).request_once("GET", "/x")

    assert asyncio.run(main()) == b"hello"
    assert heard[0].startswith(b"GET " + target)


def test_tls_needs_a_trusted_certificate_for_that_host(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    served = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    served.load_cert_chain(cert, key)

    async def main(host):
        connection._tls.cache_clear()
        try:
            async with listening(replying(HELLO), ssl=served) as (port, _):
                return await to(port, f"https://{host}").request_once("GET", "/x")
        finally:
            connection._tls.cache_clear()

    with pytest.raises(Dropped, match="certificate verify failed"):
        asyncio.run(main("127.0.0.1"))
    monkeypatch.setenv("SSL_CERT_FILE", str(cert))
    assert asyncio.run(main("127.0.0.1")) == b"hello"
    with pytest.raises(Dropped, match="mismatch"):
        asyncio.run(main("localhost"))


def test_a_watch_reads_an_error_that_holds_a_unicode_line_separator():
    problem = {"code": "file_not_found", "status": 404, "detail": "/a\u2028b is gone."}
    events = [{"type": "watching", "path": "/a\u2028b"}, {"type": "error", "error": problem}]
    body = f"{json.dumps(events[0])}\n\n{json.dumps(events[1], ensure_ascii=False)}\n".encode()

    async def main():
        async with (
            listening(replying(OK + b"Content-Length: %d\r\n\r\n" % len(body) + body)) as (port, _),
            AsyncFiles(to(port), "box").watch() as watch,
        ):
            await watch.read()

    with pytest.raises(FileMissingError, match="/a\u2028b is gone"):
        asyncio.run(main())


class Number(Message):
    number: int


class Echo(Request[Number]):
    op, want = "echo", None
    number: int


def test_a_kept_connection_to_a_guest_that_breaks_costs_no_call():
    async def guest(reader, writer):
        channel = Channel(reader, writer)
        await greet_caller(channel, "key")
        for _ in range(2):
            await channel.send(Frame.MESSAGE, json.dumps(await channel.receive_message()).encode())
        await channel.receive_message()

    async def main():
        async with listening(guest) as (port, seen):
            for number in range(4):
                async with Guest(f"127.0.0.1:{port}", "key").repeatable(Echo(number=number)) as (_, reply):
                    assert reply.number == number
            return len(seen)

    assert asyncio.run(main()) == 2


def test_a_gateway_that_ignores_the_label_filter_gives_an_error_and_no_sandboxes():
    page = json.dumps({"items": [{"name": "not-mine", "phase": "Running"}]}).encode()

    async def check():
        async with listening(replying(OK + b"Content-Length: %d\r\n\r\n" % len(page) + page)) as (port, _):
            await AsyncSandbox.list(labels={"job": "mine"}, url=f"http://127.0.0.1:{port}", api_key="key")

    with pytest.raises(SandlotError, match="too old to filter by labels"):
        asyncio.run(check())
