"""Send and receive whole folders."""

from __future__ import annotations

import os

from sandlot_guest import archives, files
from sandlot_guest.disk_meter import DiskMeter
from sandlot_guest.wire import Channel, Frame, Refusal


async def send(channel: Channel, path: str) -> None:
    path = files.folder(path)
    with files.naming(path, inner=True):
        os.scandir(path).close()
        await channel.send_message({})
        async for chunk in archives.pack(path):
            await channel.send_data(chunk)
    await channel.send(Frame.DATA, b"")


async def receive(channel: Channel, path: str, disk: DiskMeter) -> None:
    path = files.tidy(path)
    await channel.send_message({})
    try:
        with files.naming(path, inner=True):
            await archives.unpack(files.within(disk, channel.receive_body()), path, outward_links=True)
    except archives.BadArchive as error:
        raise Refusal("invalid_request", f"The archive for {path} cannot be used: {error}.") from None
    await channel.send_message({})
