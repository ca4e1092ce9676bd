"""A sandbox's files. Relative paths start at its home folder, /workspace."""

import io
import os
import uuid
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

from sandlot.blocking import blocking
from sandlot.connection import Connection
from sandlot.errors import TooLargeError
from sandlot_guest.wire import CHUNK_BYTES

AnyPath = str | os.PathLike[str]


class AsyncFiles:
    def __init__(self, connection: Connection, sandbox: str) -> None:
        self._connection = connection
        self._route = f"/sandboxes/{sandbox}/files"

    async def read(self, path: AnyPath, *, limit: int | None = None) -> bytes:
        """With a `limit`, a file of more bytes than that raises TooLargeError instead of filling memory."""
        if limit is None:
            return await self._connection.request("GET", self._route, params=_query(path))
        data = io.BytesIO()
        async with self._connection.stream("GET", self._route, params=_query(path)) as response:
            async for chunk in response.aiter_bytes():
                if data.write(chunk) and data.tell() > limit:
                    raise TooLargeError(f"{os.fspath(path)} is larger than {limit:,} bytes.")
        return data.getvalue()

    async def read_text(self, path: AnyPath, encoding: str = "utf-8") -> str:
        return (await self.read(path)).decode(encoding)

    async def write(self, path: AnyPath, data: bytes | str | BinaryIO) -> None:
        """Make or replace a file, and its parent folders. An open file is streamed."""
        if isinstance(data, bytes | bytearray | memoryview | str):
            content = data.encode() if isinstance(data, str) else bytes(data)
            await self._connection.request("PUT", self._route, params=_query(path), content=content)
        else:
            await self._connection.request_once("PUT", self._route, params=_query(path), content=_chunks(data))

    async def upload(self, local: AnyPath, path: AnyPath) -> None:
        """Stream a file from this machine into the sandbox."""
        with open(local, "rb") as file:
            await self.write(path, file)

    async def download(self, path: AnyPath, local: AnyPath) -> None:
        """Stream a file to this machine. It appears there whole or not at all."""
        partial = Path(local).with_name(f".sandlot-{uuid.uuid4().hex}")
        try:
            async with self._connection.stream("GET", self._route, params=_query(path)) as response:
                with open(partial, "xb") as file:
                    async for chunk in response.aiter_bytes():
                        file.write(chunk)
            partial.replace(local)
        finally:
            partial.unlink(missing_ok=True)

    async def delete(self, path: AnyPath, *, recursive: bool = False) -> None:
        """Delete a file or an empty folder; with `recursive`, a folder and all in it."""
        await self._connection.request_once("DELETE", self._route, params={**_query(path), "recursive": recursive})


class Files:
    def __init__(self, twin: AsyncFiles) -> None:
        self._twin = twin

    read = blocking(AsyncFiles.read)
    read_text = blocking(AsyncFiles.read_text)
    write = blocking(AsyncFiles.write)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    delete = blocking(AsyncFiles.delete)


def _query(path: AnyPath) -> dict[str, str]:
    return {"path": os.fspath(path)}


async def _chunks(file: BinaryIO) -> AsyncIterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        yield chunk
