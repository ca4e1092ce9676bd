"""What a connection can hold before a route sees it, and TLS. The real server, around a route that echoes."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

import pytest

from sandlot_core.buffers import Budget
from sandlot_gateway.limits import connections, metering
from sandlot_gateway.server import tls
from sandlot_gateway.server.listener import Server, listen

GET = b"GET / HTTP/1.1\r\nHost: x\r\n\r\n"


async def echo(scope, receive, send):
    if scope["type"] == "http":
        while scope["path"] != "/early" and (await receive()).get("more_body"):
            pass
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
        await send({"type": "http.response.body"})


@asynccontextmanager
async def serving(context=None, **options):
    server, listener = Server(echo, **options), listen("127.0.0.1", 0)
    address, writers = listener.getsockname(), []
    if context:
        server.add_tls([listener], context)
    running = asyncio.create_task(server.serve([] if context else [listener]))

    async def dial(data=b"", **options):
        reader, writer = await asyncio.open_connection(*address, **options)
        writers.append(writer)
        writer.write(data)
        return reader, writer

    async with asyncio.timeout(60):
        yield dial
        for writer in writers:
            writer.transport.abort()
        server.should_exit = True
        await running


async def is_closed(reader):
    with suppress(ConnectionError):
        await reader.read()
    return True


@pytest.mark.parametrize(
    "endless",
    [
        b"GET /" + b"a" * 2**20,
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 2**18,
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n" + b"A: b\r\n" * 2**18,
        GET * 10_000,
    ],
    ids=["path", "headers", "trailers", "pipeline"],
)
def test_a_head_that_never_ends_is_cut_off(endless):
    async def main():
        async with serving() as dial:
            assert await is_closed((await dial(endless))[0])
            assert b" 200 " in await (await dial(GET))[0].readline()

    asyncio.run(main())


def test_a_long_path_and_a_long_body_are_taken():
    async def main():
        async with serving() as dial:
            head = b"PUT /?%s HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (b"%C3%A9" * 4096, 2**22)
            reader, _ = await dial((head + bytes(2**22)) * 2)
            assert [b" 200 " in await reader.readuntil(b"\r\n\r\n") for _ in range(2)] == [True, True]

    asyncio.run(main())


@pytest.mark.parametrize("said", [b"", b"GET / HT", GET + b"GET / HT"])
def test_a_connection_with_no_whole_request_is_closed_in_time(monkeypatch, said):
    monkeypatch.setattr(connections, "_REQUEST_SECONDS", 0.2)

    async def main():
        async with serving() as dial:
            assert await is_closed((await dial(said))[0])

    asyncio.run(main())


def test_a_later_request_that_never_ends_is_closed_in_time(monkeypatch):
    monkeypatch.setattr(connections, "_REQUEST_SECONDS", 0.5)

    async def main():
        async with serving() as dial:
            reader, writer = await dial(GET)
            assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
            writer.write(b"GET / HT")
            assert await is_closed(reader)

    asyncio.run(main())


@pytest.mark.parametrize(("first", "rest"), [(GET, b""), (b"PUT /early HTTP/1.1\r\nContent-Length: 1\r\n\r\n", b"x")])
def test_a_connection_between_requests_outlasts_a_silent_one(monkeypatch, first, rest):
    monkeypatch.setattr(connections, "_REQUEST_SECONDS", 1)

    async def main():
        async with serving() as dial:
            reader, writer = await dial(first)
            await reader.readuntil(b"\r\n\r\n")
            writer.write(rest)
            assert await is_closed((await dial())[0])
            writer.write(GET)
            assert b" 200 " in await reader.readline()

    asyncio.run(main())


def test_a_connection_is_kept_longer_than_googles_load_balancer_keeps_it_and_then_closed(monkeypatch):
    assert min(connections.KEEP_ALIVE_SECONDS, Server(echo).config.timeout_keep_alive) > 600
    monkeypatch.setattr(connections, "KEEP_ALIVE_SECONDS", 0.2)

    async def main():
        async with serving() as dial:
            reader, writer = await dial(GET)
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"\r\n")  # This begins no request, and stops uvicorn's own timer.
            assert await is_closed(reader)

    asyncio.run(main())


def test_connections_between_requests_give_way():
    async def main():
        async with serving(max_connections=3) as dial:
            readers = []
            for _ in range(6):
                readers.append((await dial(GET))[0])
                assert b" 200 " in await readers[-1].readline()
            assert await is_closed(readers[0])

    asyncio.run(main())


def test_silent_connections_give_way_and_one_in_use_does_not():
    async def main():
        async with serving(max_connections=5) as dial:
            busy, rest = await dial(b"PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
            await busy.readuntil(b"\r\n\r\n")
            silent = [(await dial())[0] for _ in range(20)]
            assert b" 200 " in await (await dial(GET))[0].readline()
            assert await is_closed(silent[0])
            rest.write(b"x")
            assert b" 200 " in await busy.readline()

    asyncio.run(main())


def test_a_large_reply_that_is_not_read_is_given_up(monkeypatch):
    monkeypatch.setattr(metering, "STALL_SECONDS", 0.05)
    budget = Budget(2**20)

    async def main():
        with budget.holding() as holding:
            await metering.Meter(holding, None, lambda _: asyncio.Event().wait()).send({"body": bytes(2**22)})

    with pytest.raises(metering.Stalled):
        asyncio.run(main())
    assert budget.used == 0


def test_a_renewed_certificate_is_taken_up_and_a_broken_one_is_not(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tls, "_POLL_SECONDS", 0.01)

    def issue():
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "tls.key"]
        command = ["openssl", "req", "-x509", *key, "-subj", "/CN=x", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, "-out", "tls.crt"], cwd=tmp_path, check=True, capture_output=True)
        return ssl.create_default_context(cafile=tmp_path / "tls.crt")

    async def main():
        first, certificate = issue(), tls.Certificate(tmp_path)
        following = asyncio.create_task(certificate.follow())
        async with serving(certificate.context) as dial:

            async def answers(trust):
                with suppress(ssl.SSLCertVerificationError):
                    return b" 200 " in await (await dial(GET, ssl=trust))[0].readline()

            (tmp_path / "tls.key").write_text("half written")
            while "Cannot use" not in caplog.text:
                await asyncio.sleep(0.01)
            assert await answers(first)
            second = issue()
            while not await answers(second):
                await asyncio.sleep(0.01)
            assert not await answers(first)
        following.cancel()

    asyncio.run(main())
