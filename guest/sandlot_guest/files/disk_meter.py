"""How much the sandbox's own folders hold.

A pod's folders share the node's disk, which takes any write, so the guest has to count. Walking them is slow;
it is done only when the disk has lost enough free space that the limit may have been passed.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sandlot_guest.files import sparse_files
from sandlot_guest.files.tree_walk import TreeWalk
from sandlot_protocol.time_slices import Steps, run_in_slices

_LARGE_BYTES = 1024 * 1024
_SAMPLES_PER_LIMIT = 16

_Inode = tuple[int, int]


@dataclass
class _LargeFile:
    path: str
    length: int
    modified: int
    holes: int = 0


class DiskMeter:
    def __init__(
        self, folders: Sequence[str], limit: int, *, is_own_disk: bool = False, on_same_disks: Sequence[str] = ()
    ) -> None:
        """With `is_own_disk`, the folders' disks hold just what the sandbox has written, so they are never walked.

        `on_same_disks` are more folders to count, each on the disk of one of `folders`.
        """
        self._is_own_disk = is_own_disk
        self.limit = limit
        self.overflows = 0  # Times that it was found to have grown past the limit.
        self._disks = folders
        self._folders = [*folders, *on_same_disks]
        self._free, _ = self._read_disks()
        self._at_most = 0
        self._large: dict[_Inode, _LargeFile] = {}
        self._lock = asyncio.Lock()

    async def used(self) -> int:
        """An upper bound. Above the limit it is exact, except for what sparse files hold in a pod."""
        async with self._lock:
            held, before = self._at_most, self._free
            self._free, taken = self._read_disks()
            # On one machine the folders are disks of their own, so all that is taken there is the sandbox's.
            self._at_most = min(held + _lost(before, self._free), taken)
            if self._is_own_disk:
                self._at_most = taken
            elif self._at_most > self.limit and before != self._free:
                self._at_most = min(await run_in_slices(self._count()), taken)
            # A walk misses a write that is under way, and a file with no name. A disk that has just filled shows both.
            filled = any(old and not new for old, new in zip(before, self._free, strict=True))
            # Only growth counts, so that a later call can delete files.
            self.overflows += filled or self._at_most > max(self.limit, held)
            return self._at_most

    async def count(self, *, in_pod: bool) -> int:
        """Closer than `used`, which misses deletions and takes in others' writes. In a pod it is slower."""
        _, taken = self._read_disks()
        return taken if self._is_own_disk or not in_pod else min(await run_in_slices(self._count()), taken)

    def _read_disks(self) -> tuple[list[int], int]:
        """What is free on each, and what is taken on all."""
        disks = [os.statvfs(folder) for folder in self._disks]
        taken = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        return [disk.f_bfree * disk.f_frsize for disk in disks], taken

    def _count(self) -> Steps[int]:
        sizes: dict[_Inode, int] = {}
        large: dict[_Inode, _LargeFile] = {}
        for folder in self._folders:
            with suppress(OSError):
                yield from _measure(folder, sizes, large)
        possible = self._at_most + _lost(self._free, self._read_disks()[0])
        changed = yield from self._carry_over_holes(large)
        total = sum(sizes.values()) - sum(file.holes for file in large.values())
        # Zeros that were written do take room. They are taken for holes only if the disk's loss cannot explain
        # most of the file's length.
        for file in sorted(changed, key=lambda file: file.holes - file.length):
            if 2 * (total - possible) > file.length - file.holes:
                zeros = yield from self._zeros(file)
                total -= zeros - file.holes
                file.holes = zeros
        self._large = large
        return total

    def _carry_over_holes(self, large: dict[_Inode, _LargeFile]) -> Steps[list[_LargeFile]]:
        """Returns the files that are new or have changed since the last walk."""
        changed = []
        for inode, file in large.items():
            earlier = self._large.get(inode)
            if earlier and (earlier.length, earlier.modified) == (file.length, file.modified):
                file.holes = earlier.holes
                continue
            changed.append(file)
            if earlier and earlier.holes and earlier.length <= file.length:
                file.holes = min(earlier.holes, (yield from self._zeros(file)))
        return changed

    def _zeros(self, file: _LargeFile) -> Steps[int]:
        bytes_per_sample = self.limit // _SAMPLES_PER_LIMIT + 1
        try:
            return (yield from sparse_files.estimate_zeros(file.path, file.length, bytes_per_sample))
        except OSError:
            return 0


def _lost(before: list[int], after: list[int]) -> int:
    return sum(max(0, old - new) for old, new in zip(before, after, strict=True))


def _measure(folder: str, sizes: dict[_Inode, int], large: dict[_Inode, _LargeFile]) -> Steps[None]:
    with TreeWalk(folder) as walk:
        for name, is_folder, is_file in walk:
            with suppress(OSError):
                info = os.lstat(name, dir_fd=walk.fd)
                size = sizes[info.st_dev, info.st_ino] = info.st_blocks * 512
                if is_folder:
                    walk.enter(name)
                elif is_file and size >= max(info.st_size, _LARGE_BYTES):  # Otherwise its holes are left out already.
                    large[info.st_dev, info.st_ino] = _LargeFile(walk.path(name), info.st_size, info.st_mtime_ns)
            yield
