"""The guest's end of the egress proxy."""

import asyncio

from sandlot_guest.network.egress import Egress


def test_a_proxy_that_does_not_answer_is_a_502_that_says_so():
    async def fetch():
        async with await asyncio.start_server(Egress(print).pass_on, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"GET http://a.test/ HTTP/1.1\r\n\r\n")
            reply = await reader.read()
            writer.close()
            return reply

    assert asyncio.run(fetch()).startswith(b"HTTP/1.1 502 Sandlot: The egress proxy does not answer.")
