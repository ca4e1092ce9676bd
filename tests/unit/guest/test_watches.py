"""A watch that nobody polls is let go. This machine's inotify stands in for gVisor's."""

import asyncio
import os
import socket

import pytest

from sandlot_guest.files import watches
from sandlot_protocol.errors import Refusal
from sandlot_protocol.framing import Channel
from sandlot_protocol.messages.files import WatchFolder, Watching


def test_an_abandoned_watch_is_closed_and_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(watches, "_ABANDONED_SECONDS", 0.01)
    monkeypatch.setattr(watches.paths, "reopen_home", lambda: None)

    async def main():
        guest, caller = [Channel(*await asyncio.open_connection(sock=end)) for end in socket.socketpair()]
        kept, descriptors = watches.Watches(), set(os.listdir("/proc/self/fd"))
        await kept.serve(guest, WatchFolder(path=str(tmp_path), recursive=True, entries=False, polled=True))
        assert len(os.listdir("/proc/self/fd")) > len(descriptors)
        while len(os.listdir("/proc/self/fd")) > len(descriptors):
            await asyncio.sleep(0)
        with pytest.raises(Refusal, match="no such watch"):
            await kept.take((await caller.receive_as(Watching)).id)
        guest.close()
        caller.close()

    asyncio.run(main())
