"""The guest's end of the egress proxy."""

import asyncio

import pytest

from sandlot_guest.network.egress import Egress, ProxyError
from sandlot_protocol.messages.control import ProxyAccess


def test_a_proxy_that_does_not_answer_is_a_502_that_says_so():
    async def fetch():
        async with await asyncio.start_server(Egress(print).pass_on, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"GET http://a.test/ HTTP/1.1\r\n\r\n")
            reply = await reader.read()
            writer.close()
            return reply

    assert asyncio.run(fetch()).startswith(b"HTTP/1.1 502 Sandlot: The egress proxy does not answer.")


@pytest.mark.parametrize("reply", [None, b"", b"HTTP/1.1 200 OK\r\n\r\n{"], ids=["down", "hangs up", "cut short"])
def test_a_lookup_that_the_proxy_does_not_answer_fails_with_the_reason_and_is_no_refusal(reply):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)
        writer.close()

    async def look_up():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            egress.proxy = ProxyAccess(
                address="{}:{}".format(*server.sockets[0].getsockname()), credential="", direct=[]
            )
            if reply is None:
                server.close()
            await egress.allowed_ports("a.test")

    egress = Egress((reasons := []).append)
    with pytest.raises(ProxyError) as failure:
        asyncio.run(look_up())
    assert not failure.value.is_refusal
    assert reasons == ["The egress proxy does not answer."]
    assert egress.refused.listing().items == []
