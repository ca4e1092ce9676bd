"""Unpack a stream of tar into a folder. Both ends use this, so an archive is taken to be hostile.

`tarfile`'s own reader blocks, and takes a header's word for how much to hold in memory.
"""

from __future__ import annotations

import asyncio
import os
import re
import sys
import tarfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress

from sandlot_protocol.archives.staging import Entry, StagedArchive
from sandlot_protocol.framing import Channel
from sandlot_protocol.time_slices import Steps, run_blocking, run_in_slices, run_to_completion

_BLOCK = tarfile.BLOCKSIZE
_MAX_HEADER_BYTES = 64 * 1024
_MAX_INDEX_BYTES = 128 * 1024 * 1024
_BYTES_PER_ENTRY = 400
_MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 4095
_LONG_NAMES = {tarfile.GNUTYPE_LONGNAME: "path", tarfile.GNUTYPE_LONGLINK: "linkpath"}
# Windows takes these for a separator, a drive, a stream or a device, or drops the end, which makes ".. " a parent.
_NOT_ON_WINDOWS = re.compile(
    r'[\x00-\x1f\\:*?"<>|\ud800-\udfff]|[. ](/|$)|(^|/)(CON|CONIN\$|CONOUT\$|PRN|AUX|NUL|(COM|LPT)[0-9¹²³]) *([./]|$)',
    re.IGNORECASE,
)
_NOT_UTF8 = re.compile(r"[\ud800-\udfff]")


class BadArchive(Exception):
    """It is not a whole tar archive, or it names a place outside its folder."""


class _Reader:
    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    async def member(self) -> tarfile.TarInfo | None:
        """The next one, whose `content` must then be read. None at the archive's end."""
        extended: dict[str, str] = {}
        while any(block := b"".join([piece async for piece in self._take(_BLOCK)])):
            try:
                member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
                if member.type not in (tarfile.XHDTYPE, tarfile.XGLTYPE, *_LONG_NAMES):
                    return _extend(member, extended)
                if not 0 <= member.size <= _MAX_HEADER_BYTES:
                    raise ValueError("a header is too long")
                data = b"".join([piece async for piece in self.content(member)])
                if member.type in _LONG_NAMES:
                    extended[_LONG_NAMES[member.type]] = _decoded(data.rstrip(b"\0"))
                elif member.type == tarfile.XHDTYPE:
                    extended.update(_pax_records(data))
            except (tarfile.TarError, ValueError) as error:
                raise BadArchive(f"it is not an uncompressed tar archive: {str(error)[:100]}") from None
        async for _ in self._chunks:
            pass  # Only its end says that the stream was whole.
        return None

    async def content(self, member: tarfile.TarInfo) -> AsyncIterator[memoryview]:
        async for piece in self._take(member.size):
            yield piece
        async for _ in self._take(-member.size % _BLOCK):
            pass

    async def _take(self, count: int) -> AsyncIterator[memoryview]:
        while count:
            while not self._rest:
                if (chunk := await anext(self._chunks, None)) is None:
                    raise BadArchive("it is cut short")
                self._rest = memoryview(chunk)
            piece, self._rest = self._rest[:count], self._rest[count:]
            count -= len(piece)
            yield piece


def _decoded(name: bytes) -> str:
    """As `tarfile` decodes a short name. On Windows, `os.fsdecode` would raise for one that is not UTF-8."""
    return name.decode("utf-8", "surrogateescape")


def _pax_records(data: bytes) -> Iterator[tuple[str, str]]:
    while data:
        digits = data.partition(b" ")[0]
        if (length := int(digits)) <= len(digits):
            raise ValueError("a header is malformed")
        key, _, value = _decoded(data[len(digits) + 1 : length - 1]).partition("=")
        if key in ("path", "linkpath", "size", "GNU.sparse.size", "GNU.sparse.major"):
            yield key, value
        data = data[length:]


def _extend(member: tarfile.TarInfo, extended: dict[str, str]) -> tarfile.TarInfo:
    member.name = extended.pop("path", member.name)
    member.linkname = extended.pop("linkpath", member.linkname)
    member.size = int(extended.pop("size", member.size))
    if extended or member.type == tarfile.GNUTYPE_SPARSE:
        raise ValueError("it holds a sparse file")
    if member.size < 0 or "\0" in member.name + member.linkname:
        raise ValueError("a header is malformed")
    return member


async def unpack(
    chunks: AsyncIterator[bytes],
    root: str,
    *,
    outward_links: bool,
    caller: Channel | None = None,
    claim: Callable[[str], object] = lambda _: None,
) -> list[str]:
    """Add to a folder, which is left as it was if this fails, is cancelled, or its `caller` hangs up.

    Returns the names that were left out: devices, pipes, names that this system cannot hold, symbolic links on
    Windows, and unless they are allowed, links that lead outside.
    """
    archive = StagedArchive(root, claim)
    try:
        entries, left_out = await _stage(_Reader(chunks), archive.staging, outward_links)
        await run_in_slices(_check_folders(entries), caller)
        await run_in_slices(archive.place(entries), caller)
        archive.keep()
        return left_out
    finally:
        if caller:
            await run_to_completion(archive.finish())
        else:
            run_blocking(archive.finish())


async def _stage(reader: _Reader, staging: str, outward_links: bool) -> tuple[dict[str, Entry], list[str]]:
    entries: dict[str, Entry] = {}
    left_out: list[str] = []
    index_bytes = 0
    while member := await reader.member():
        await asyncio.sleep(0)
        if (index_bytes := index_bytes + _BYTES_PER_ENTRY + len(member.name)) > _MAX_INDEX_BYTES:
            raise BadArchive("it holds too many files; send it in parts")
        name, staged = _inner_name(member.name), os.path.join(staging, str(index_bytes))
        if not _is_valid_here(name):
            if member.isreg():
                async for _ in reader.content(member):
                    pass
            left_out.append(name)
            continue
        _check_length(name, os.path.join(os.path.dirname(staging), name))
        if member.isdir():
            entries[name] = Entry(None, member.mode)
        elif await _stage_one(reader, member, staged, entries, outward_links):
            entries[name] = Entry(staged, member.mode)
        else:
            left_out.append(name)
    if entries.pop("", Entry(None, 0)).staged:
        raise BadArchive("a file in it has no name")
    return entries, left_out


async def _stage_one(
    reader: _Reader, member: tarfile.TarInfo, staged: str, entries: dict[str, Entry], outward_links: bool
) -> bool:
    if member.isreg():
        # Windows can neither replace nor delete a read-only file.
        mode = member.mode & 0o777 | (0o600 if sys.platform == "win32" else 0o400)
        with open(staged, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            async for piece in reader.content(member):
                file.write(piece)
        with suppress(OverflowError, OSError):
            os.utime(staged, (member.mtime, member.mtime))
        return True
    # On Windows, making a link takes a privilege, and its target is read by other rules than `_stays_inside`'s.
    if member.issym() and sys.platform != "win32" and member.linkname and (outward_links or _stays_inside(member)):
        os.symlink(member.linkname, staged)
        return True
    original = entries.get(_inner_name(member.linkname)) if member.islnk() else None
    if original and original.staged and not os.path.islink(original.staged):
        os.link(original.staged, staged)
        return True
    return False


def _steps(name: str) -> list[str]:
    return [step for step in name.split("/") if step not in ("", ".")]


def _is_valid_here(name: str) -> bool:
    if sys.platform == "win32":
        return not _NOT_ON_WINDOWS.search(name)
    return sys.platform != "darwin" or not _NOT_UTF8.search(name)


def _inner_name(name: str) -> str:
    if name.startswith("/") or ".." in _steps(name):
        raise BadArchive(f"{name[:200]!a} is outside its folder")
    return "/".join(_steps(name))


def _check_length(name: str, path: str) -> None:
    # macOS and Windows count a name's characters, and Linux its bytes.
    steps = [os.fsencode(step) if sys.platform == "linux" else step for step in _steps(name)]
    if any(len(step) > _MAX_NAME_BYTES for step in steps):
        raise BadArchive(f"the name {name[:200]!a} is too long")
    if len(os.fsencode(path)) > MAX_PATH_BYTES:
        raise BadArchive(f"the name {name[:200]!a} is too long, or its folders are too deep")


def _stays_inside(link: tarfile.TarInfo) -> bool:
    """`..` may only come first, because after another link it could lead anywhere."""
    steps = _steps(link.linkname)
    ups = steps.count("..")
    return not link.linkname.startswith("/") and ".." not in steps[ups:] and ups < len(_steps(link.name))


def _check_folders(entries: dict[str, Entry]) -> Steps[None]:
    checked = {""}
    for name in entries:
        folder = name
        while (folder := folder.rpartition("/")[0]) not in checked:
            if folder in entries and entries[folder].staged:
                raise BadArchive(f"{name[:200]!a} is under a link or a file")
            checked.add(folder)
        yield
