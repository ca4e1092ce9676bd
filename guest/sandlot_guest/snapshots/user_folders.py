"""Version 3 of the format: what is in /workspace and then what is in /home, with names that start at the root."""

from __future__ import annotations

import tarfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import groupby

from sandlot_guest.files import paths, tree_edits
from sandlot_guest.snapshots import packing, unpacking
from sandlot_protocol.constants import HOMES
from sandlot_protocol.time_slices import run_blocking

_FOLDERS = {folder.removeprefix("/"): folder for folder in (paths.HOME, HOMES)}


def pieces() -> Generator[bytes, None, None]:
    for top in _FOLDERS:
        yield from packing.folder_pieces("/", [top])


def apply(archive: tarfile.TarFile) -> None:
    """It blocks. An attempt that was cut short can be made again."""
    unpacking.empty(paths.HOME)
    for top, members in groupby(unpacking.members(archive), lambda member: member.name.partition("/")[0]):
        unpacking.fill(_FOLDERS[top], _inside(top, members), archive)


def _inside(top: str, members: Iterable[tarfile.TarInfo]) -> Iterator[tarfile.TarInfo]:
    for member in members:
        member.name = member.name.removeprefix(f"{top}/")
        if member.islnk():
            member.linkname = member.linkname.removeprefix(f"{top}/")
        # /home is not emptied, since with `root` it has the homes of the image's other users.
        if _FOLDERS[top] == HOMES and "/" not in member.name:
            with suppress(FileNotFoundError):
                run_blocking(tree_edits.remove(f"{HOMES}/{member.name}", force=True))
        yield member
