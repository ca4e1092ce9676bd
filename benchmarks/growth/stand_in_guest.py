"""Answer the operator for every simulated pod: the real handshake, then `configure`. It runs no code.

It runs on the cluster's `world` host. Each line of its input is a pod's address and key, and it ends with its input.
"""

import asyncio
import sys
from contextlib import closing, suppress

from sandlot_protocol.decoding import decode_request
from sandlot_protocol.framing import Channel
from sandlot_protocol.handshake import greet_caller
from sandlot_protocol.messages.control import Configure, Description


async def serve(port: int) -> None:
    keys: dict[str, str] = {}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(Channel(reader, writer)) as channel, suppress(OSError):
            if key := keys.get(writer.get_extra_info("sockname")[0]):
                await greet_caller(channel, key)
                while isinstance(request := decode_request(await channel.receive_message()), Configure):
                    await channel.reply(request, Description(gvisor=True, browser=False))

    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    server = await asyncio.start_server(answer, "0.0.0.0", port, backlog=1024)
    print("listening", flush=True)
    async for line in lines:
        address, key = line.decode().split()
        keys[address] = key
    server.close()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
