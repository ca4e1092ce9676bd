"""Pack what one COPY or ADD brings, as a tar archive to unpack in its destination."""

import io
import lzma
import os
import stat
import sys
import tarfile
import time
import zlib
from collections.abc import Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sandlot.builds import modes
from sandlot.builds.context import Context, Source
from sandlot.builds.errors import BuildError
from sandlot.builds.steps import Copy

Owner = tuple[int, int]


@dataclass(frozen=True)
class Fetched:
    """A file or a folder of another image."""

    name: str
    is_folder: bool
    archive: Path
    """A plain tar archive of the file, or of the folder as `.`."""


Sources = Sequence[Source | Fetched]


def is_one_file(copy: Copy, sources: Sources) -> bool:
    """Only then can the destination be a file's name."""
    if len(sources) + len(copy.heredocs) != 1:
        return False
    return not any(
        each.is_folder if isinstance(each, Fetched) else each.path.is_dir() or (copy.unpacks and _is_archive(each.path))
        for each in sources
    )


def pack(
    output: IO[bytes], context: Context, copy: Copy, sources: Sources, owner: Owner | None, name: str | None = None
) -> dict[Owner, list[str]]:
    """`name` is a new name for the one file. Returns the links by owner, which BusyBox's tar would leave to root."""
    with tarfile.open(fileobj=output, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as archive:
        packer = _Packer(archive, owner, copy.mode)
        for source in sources:
            if isinstance(source, Fetched):
                packer.add_fetched(source, name or source.name)
            elif source.path.is_dir():
                for path in context.walk(source.path):
                    packer.add_path(path, path.relative_to(source.path).as_posix())
            elif copy.unpacks and _is_archive(source.path):
                packer.add_members(source.path)
            else:
                packer.add_path(source.path, name or source.name)
        for label, text in copy.heredocs.items():
            packer.add_text(text, name or label)
    return packer.links


def mode_of(status: os.stat_result) -> int:
    """Windows has no such modes, so there Docker makes every file executable."""
    return 0o755 if sys.platform == "win32" else stat.S_IMODE(status.st_mode)


def _is_archive(path: Path) -> bool:
    """It goes by the content, as Docker does. A file of zeros would pass for an empty archive."""
    try:
        with tarfile.open(path) as archive:
            return archive.next() is not None
    except (tarfile.TarError, EOFError, zlib.error):
        if path.name.endswith((".tar.zst", ".tzst")):
            raise BuildError(f"{path.name} cannot be unpacked by this Python. Compress it with gzip or xz.") from None
        return False


class _Packer:
    def __init__(self, archive: tarfile.TarFile, owner: Owner | None, mode: str | None) -> None:
        self._archive, self._owner, self._mode = archive, owner, mode
        self.links: dict[Owner, list[str]] = {}

    def add_path(self, path: Path, name: str) -> None:
        status, entry = path.lstat(), tarfile.TarInfo(name)
        entry.mode, entry.mtime = mode_of(status), status.st_mtime
        if stat.S_ISLNK(status.st_mode):
            entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path).replace(os.sep, "/")
            self._add(entry)
        elif stat.S_ISDIR(status.st_mode):
            entry.type = tarfile.DIRTYPE
            self._add(entry)
        else:
            entry.size = status.st_size
            with path.open("rb") as content:
                self._add(entry, content)

    def add_text(self, text: str, name: str) -> None:
        content, entry = text.encode(), tarfile.TarInfo(name)
        entry.size, entry.mtime = len(content), time.time()
        self._add(entry, io.BytesIO(content))

    def add_members(self, path: Path) -> None:
        """They keep their owners, unless --chown is given."""
        try:
            with tarfile.open(path, encoding="utf-8") as inner:
                for member in inner:
                    entry = shallow_copy(member)
                    if member.isreg():
                        entry.type = tarfile.REGTYPE  # A sparse file is read with its holes filled.
                    self._add(entry, inner.extractfile(member) if member.isreg() else None)
        except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise BuildError(f"the archive {path.name} is damaged: {error}.") from None

    def add_fetched(self, source: Fetched, name: str) -> None:
        """As in Docker, its files keep their owners, and a folder's own mode is not copied."""
        try:
            with tarfile.open(source.archive, "r:", encoding="utf-8") as inner:
                for member in inner:
                    if member.issparse():  # BusyBox writes none, and one could have any size.
                        raise tarfile.ReadError("it has a sparse file")
                    if member.name != ".":
                        entry = shallow_copy(member)
                        entry.name = member.name if source.is_folder else name
                        self._add(entry, inner.extractfile(member) if member.isreg() else None)
        except tarfile.TarError as error:
            raise BuildError(f"{source.name} arrived damaged: {error}.") from None

    def _add(self, entry: tarfile.TarInfo, content: IO[bytes] | None = None) -> None:
        if self._owner:
            entry.uid, entry.gid = self._owner
        if self._mode and not entry.issym():
            entry.mode = modes.changed(entry.mode, self._mode, is_folder=entry.isdir())
        if entry.issym() and (entry.uid or entry.gid):
            self.links.setdefault((entry.uid, entry.gid), []).append(entry.name)
        self._archive.addfile(entry, content)
