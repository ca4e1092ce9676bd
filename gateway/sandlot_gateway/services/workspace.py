"""A sandbox's files, as operations for the API, MCP and the compatibility layers to share."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator

from sandlot.errors import TooLargeError
from sandlot.models.files import (
    FileInfo,
    FileList,
    GlobRequest,
    ListRequest,
    Matches,
    MoveRequest,
    Replacement,
    ReplaceRequest,
    SearchRequest,
)
from sandlot_core import buffers
from sandlot_core.guests.link import Link

DEFAULT_READ_BYTES = 32 * 1024 * 1024
_READ_SECONDS = 90


async def stat(link: Link, path: str) -> FileInfo:
    return await link.fetch({"op": "stat", "path": path}, FileInfo)


async def list_folder(link: Link, request: ListRequest) -> FileList:
    return await link.fetch({"op": "list", **request.model_dump()}, FileList)


async def glob(link: Link, request: GlobRequest) -> FileList:
    return await link.fetch({"op": "glob", **request.model_dump()}, FileList)


async def search(link: Link, request: SearchRequest) -> Matches:
    return await link.fetch({"op": "search", **request.model_dump()}, Matches)


async def mkdir(link: Link, path: str) -> FileInfo:
    return await link.fetch({"op": "mkdir", "path": path}, FileInfo)


async def move(link: Link, request: MoveRequest) -> FileInfo:
    return await link.fetch({"op": "move", **request.model_dump()}, FileInfo, is_slow=True)


async def replace(link: Link, request: ReplaceRequest) -> Replacement:
    return await link.fetch({"op": "replace", **request.model_dump()}, Replacement)


async def read_part(link: Link, path: str, limit: int, offset: int = 0) -> tuple[bytes, bool]:
    """Up to `limit` bytes, and whether the file goes on."""
    request = {"op": "read", "path": path, "offset": offset}
    async with link.guard(), asyncio.timeout(_READ_SECONDS), link.guest.download(request) as chunks:
        return await buffers.read_up_to(chunks, limit)


async def read_bytes(link: Link, path: str, limit: int = DEFAULT_READ_BYTES) -> bytes:
    data, truncated = await read_part(link, path, limit)
    if truncated:
        raise TooLargeError(f"{path} is larger than {limit:,} bytes. Download it, or read a part.")
    return data


async def write_bytes(link: Link, path: str, data: bytes | AsyncIterable[bytes], *, append: bool = False) -> None:
    """Makes the parent folders. A failure leaves the old file whole."""
    async with link.guard():
        await link.guest.upload({"op": "write", "path": path, "append": append}, in_chunks(data), is_slow=append)


async def unpack(link: Link, path: str, archive: AsyncIterable[bytes]) -> None:
    async with link.guard():
        await link.guest.upload({"op": "unpack", "path": path}, archive, is_slow=True)


async def delete(link: Link, path: str, *, recursive: bool = False) -> None:
    await link.ask({"op": "delete", "path": path, "recursive": recursive}, is_slow=True)


async def in_chunks(data: bytes | AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    if isinstance(data, bytes):
        yield data
    else:
        async for chunk in data:
            yield chunk
