"""How the guest reads a request, whose `input` it leaves unparsed."""

import asyncio
import json
import math

from sandlot_guest.server import request_json
from sandlot_protocol.framing import Channel, Frame
from sandlot_protocol.messages.mcp import CallMcpServer, ServerSpec
from support.mocks.guest import frame


def test_an_infinite_number_is_not_taken_for_a_runs_input():
    sent = CallMcpServer(server=ServerSpec(name="a", command=["a"]), method="tools/call", params={"x": math.inf})

    async def receive():
        reader = asyncio.StreamReader()
        reader.feed_data(frame(Frame.MESSAGE, json.dumps(sent.to_json()).encode()))
        return await request_json.receive(Channel(reader, None), lambda: 0)

    assert asyncio.run(receive()) == (sent, False)
