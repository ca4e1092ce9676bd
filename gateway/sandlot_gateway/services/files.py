"""A sandbox's files, as operations for the API, MCP and the compatibility layers to share."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator

from sandlot.errors import TooLargeError
from sandlot.models.files import (
    FileInfo,
    FileList,
    GlobRequest,
    ListRequest,
    Match,
    Matches,
    MoveRequest,
    Replacement,
    ReplaceRequest,
    SearchRequest,
)
from sandlot_core import buffers
from sandlot_core.guests.link import Link
from sandlot_protocol.messages.files import (
    DeletePath,
    FileEntries,
    FileEntry,
    GlobFiles,
    ListFolder,
    MakeFolder,
    MovePath,
    ReadFile,
    ReplaceText,
    SearchFiles,
    StatPath,
    UnpackFolder,
    WriteFile,
)

DEFAULT_READ_BYTES = 32 * 1024 * 1024
_READ_SECONDS = 90


async def stat(link: Link, path: str, *, user: str | None = None) -> FileInfo:
    return info_of(await link.fetch(StatPath(path=path, user=user)))


async def list_folder(link: Link, request: ListRequest, *, user: str | None = None) -> FileList:
    query = ListFolder(path=request.path, depth=request.depth, hidden=request.hidden, limit=request.limit, user=user)
    return _list(await link.fetch(query))


async def glob(link: Link, request: GlobRequest) -> FileList:
    query = GlobFiles(
        path=request.path, pattern=request.pattern, hidden=request.hidden, exclude=request.exclude, limit=request.limit
    )
    return _list(await link.fetch(query))


async def search(link: Link, request: SearchRequest) -> Matches:
    query = SearchFiles(
        path=request.path,
        pattern=request.pattern,
        glob=request.glob,
        ignore_case=request.ignore_case,
        hidden=request.hidden,
        exclude=request.exclude,
        limit=request.limit,
        timeout_seconds=request.timeout_seconds,
    )
    reply = await link.fetch(query)
    matches = [Match(path=match.path, line=match.line, text=match.text) for match in reply.matches]
    return Matches(matches=matches, truncated=reply.truncated)


async def mkdir(link: Link, path: str, *, user: str | None = None) -> FileInfo:
    return info_of(await link.fetch(MakeFolder(path=path, user=user)))


async def move(link: Link, request: MoveRequest, *, user: str | None = None) -> FileInfo:
    query = MovePath(source=request.source, destination=request.destination, overwrite=request.overwrite, user=user)
    return info_of(await link.fetch(query, is_slow=True))


async def replace(link: Link, request: ReplaceRequest) -> Replacement:
    query = ReplaceText(path=request.path, old=request.old, new=request.new, all=request.all)
    reply = await link.fetch(query)
    return Replacement(count=reply.count, line=reply.line)


def info_of(entry: FileEntry) -> FileInfo:
    return FileInfo(
        path=entry.path,
        name=entry.name,
        kind=entry.kind,
        size=entry.size,
        mode=entry.mode,
        modified=entry.modified,
        target=entry.target,
        resolved=entry.resolved,
        resolved_kind=entry.resolved_kind,
        owner=entry.owner,
        group=entry.group,
    )


def _list(reply: FileEntries) -> FileList:
    return FileList(entries=list(map(info_of, reply.entries)), truncated=reply.truncated)


async def read_part(link: Link, path: str, limit: int, offset: int = 0) -> tuple[bytes, bool]:
    """Up to `limit` bytes, and whether the file goes on."""
    request = ReadFile(path=path, offset=offset)
    async with link.guard(), asyncio.timeout(_READ_SECONDS), link.guest.download(request) as chunks:
        return await buffers.read_up_to(chunks, limit)


async def read_bytes(link: Link, path: str, limit: int = DEFAULT_READ_BYTES) -> bytes:
    data, truncated = await read_part(link, path, limit)
    if truncated:
        raise TooLargeError(f"{path} is larger than {limit:,} bytes. Download it, or read a part.")
    return data


async def write_bytes(
    link: Link,
    path: str,
    data: bytes | AsyncIterable[bytes],
    *,
    append: bool = False,
    executable: bool = False,
    user: str | None = None,
) -> None:
    """Makes the parent folders. A failure leaves the old file whole."""
    request = WriteFile(path=path, append=append, executable=executable, user=user)
    async with link.guard():
        await link.guest.upload(request, in_chunks(data), is_slow=append)


async def unpack(link: Link, path: str, archive: AsyncIterable[bytes]) -> None:
    async with link.guard():
        await link.guest.upload(UnpackFolder(path=path), archive, is_slow=True)


async def delete(link: Link, path: str, *, recursive: bool = False, user: str | None = None) -> None:
    await link.ask(DeletePath(path=path, recursive=recursive, user=user), is_slow=True)


async def in_chunks(data: bytes | AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    if isinstance(data, bytes):
        yield data
    else:
        async for chunk in data:
            yield chunk
