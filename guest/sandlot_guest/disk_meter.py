"""How much the sandbox's own folders hold.

A pod's folders share the node's disk, which takes any write, so the guest has to count. Walking them is slow;
it is done only when the disk has lost enough free space that the limit may have been passed.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress


class DiskMeter:
    def __init__(self, folders: Sequence[str], limit: int) -> None:
        self.limit = limit
        self.overflows = 0  # Times that it was found to have grown past the limit.
        self._folders = folders
        self._free = self._read_free()
        self._at_most = 0
        self._turn = asyncio.Lock()

    async def used(self) -> int:
        """An upper bound, which is exact when it is above the limit."""
        async with self._turn:
            held = self._at_most
            before, self._free = self._free, self._read_free()
            self._at_most += sum(max(0, old - new) for old, new in zip(before, self._free, strict=True))
            if self._at_most > self.limit and before != self._free:
                try:
                    self._at_most = await asyncio.to_thread(self._walk)
                except RuntimeError:  # No thread is to be had at the process limit.
                    self._at_most = self._walk()
            # A walk misses a write that is under way, and a file with no name. A disk that has just filled shows both.
            filled = any(old and not new for old, new in zip(before, self._free, strict=True))
            # Only growth counts, so that a later call can delete files.
            self.overflows += filled or self._at_most > max(self.limit, held)
            return self._at_most

    def _read_free(self) -> list[int]:
        return [disk.f_bfree * disk.f_frsize for disk in map(os.statvfs, self._folders)]

    def _walk(self) -> int:
        sizes = {}
        pending = list(self._folders)
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(OSError):
                        info = entry.stat(follow_symlinks=False)
                        sizes[info.st_dev, info.st_ino] = info.st_blocks * 512
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(entry.path)
        return sum(sizes.values())
