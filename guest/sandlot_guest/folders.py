"""Send and receive whole folders."""

from __future__ import annotations

import errno
import os

from sandlot_guest import archives, files
from sandlot_guest.disk_meter import DiskMeter
from sandlot_guest.tasks import off_loop
from sandlot_guest.wire import Channel, Frame, Refusal


async def send(channel: Channel, path: str) -> None:
    path = files.folder(path)
    with files.naming(path, inner=True):
        await off_loop(lambda: _check_readable(path))
        await channel.send_message({})
        async for chunk in archives.pack(path):
            await channel.send_data(chunk)
    await channel.send(Frame.DATA, b"")


def _check_readable(root: str) -> None:
    """Once the archive is on its way, a failure can only cut it off, with no word of why."""
    folders = [root]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.is_file(follow_symlinks=False) and not os.access(entry, os.R_OK) and os.path.exists(entry):
                    raise OSError(errno.EACCES, os.strerror(errno.EACCES), entry.path)


async def receive(channel: Channel, path: str, disk: DiskMeter) -> None:
    path = files.tidy(path)
    await channel.send_message({})
    try:
        with files.naming(path, inner=True):
            await archives.unpack(files.within(disk, channel.receive_body()), path, outward_links=True)
    except archives.BadArchive as error:
        raise Refusal("invalid_request", f"The archive for {path} cannot be used: {error}.") from None
    await channel.send_message({})
