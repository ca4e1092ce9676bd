"""Send and receive whole folders."""

from __future__ import annotations

import errno
import os

from sandlot_guest.files import owners, paths, transfers
from sandlot_guest.files.disk_meter import DiskMeter
from sandlot_guest.files.tree_walk import TreeWalk
from sandlot_protocol.archives import reading, writing
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel, Frame
from sandlot_protocol.messages.base import Done
from sandlot_protocol.time_slices import Steps, run_in_slices


async def send(channel: Channel, path: str) -> None:
    path = paths.folder(path)
    with paths.errors_as_refusals(path, inner=True):
        await run_in_slices(_check_readable(path), channel)
        await channel.send_message(Done())
        async for chunk in writing.pack(path):
            await channel.send_data(chunk)
    await channel.send(Frame.DATA, b"")


def _check_readable(root: str) -> Steps[None]:
    """Once the archive is on its way, a failure can only cut it off, with no word of why."""
    with TreeWalk(root) as walk:
        for name, is_folder, is_file in walk:
            if len(os.fsencode(path := walk.path(name))) > reading.MAX_PATH_BYTES:
                raise OSError(errno.ENAMETOOLONG, "The folders are too deep to download. Pack them with tar", path)
            if is_folder:
                walk.enter(name)
            elif is_file and not os.access(name, os.R_OK, dir_fd=walk.fd) and os.path.exists(path):
                raise OSError(errno.EACCES, os.strerror(errno.EACCES), path)
            yield


async def receive(channel: Channel, path: str, disk: DiskMeter) -> None:
    path, owner = paths.normalize(path), owners.Owner()
    await channel.send_message(Done())
    try:
        with paths.errors_as_refusals(path, inner=True):
            body = transfers.within_disk_limit(disk, channel.receive_body())
            await reading.unpack(body, path, outward_links=True, caller=channel, claim=owner.claim)
    except reading.BadArchive as error:
        raise Refusal("invalid_request", f"The archive for {path} cannot be used: {error}.") from None
    await channel.send_message(Done())
