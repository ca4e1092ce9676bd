"""A sandbox's files. Relative paths start at the image's WORKDIR, or else /workspace (/home/NAME with `user`)."""

import builtins
import errno
import functools
import os
import posixpath
import stat
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import BinaryIO, TypeVar

from sandlot.blocking import blocking, blocking_wrapped, call_back
from sandlot.connection import Connection, Dropped, checked, parse
from sandlot.errors import FileError, FileKindError, FileMissingError, GatewayError, TooLargeError
from sandlot.models.fields import Model, Request
from sandlot.models.files import (
    DEFAULT_ENTRIES,
    DEFAULT_MATCHES,
    DEFAULT_SEARCH_SECONDS,
    FileInfo,
    FileList,
    FolderRequest,
    GlobRequest,
    ListRequest,
    Matches,
    MoveRequest,
    Replacement,
    ReplaceRequest,
    SearchRequest,
    WatchRequest,
)
from sandlot.opening import Opening
from sandlot.watch import AsyncWatch, Watch
from sandlot_protocol.framing import CHUNK_BYTES

T = TypeVar("T")
M = TypeVar("M", bound=Model)
AnyPath = str | os.PathLike[str]

# The gateway also cuts a download that the sandbox cannot finish, and that would happen each time.
_DOWNLOAD_TRIES = 3
# The gateway waits up to an hour for work on many files, and says nothing meanwhile.
_SLOW_SECONDS = 3700


class AsyncFiles:
    def __init__(self, connection: Connection, sandbox: str) -> None:
        self._connection = connection
        self._route = f"/sandboxes/{sandbox}/files"

    async def read(self, path: AnyPath, *, limit: int | None = None) -> bytes:
        """With a `limit`, a file of more bytes than that raises TooLargeError instead of filling memory."""
        return await self._fetch(self._route, path, limit, _joined)

    async def read_text(self, path: AnyPath, encoding: str = "utf-8") -> str:
        return (await self.read(path)).decode(encoding)

    async def write(self, path: AnyPath, data: bytes | str | BinaryIO, *, append: bool = False) -> None:
        """Make or replace a file, and its parent folders. An open file is streamed."""
        await self._write(path, data, append=append)

    async def upload(self, local: AnyPath, path: AnyPath) -> None:
        """Stream a file, or what a folder holds, into the sandbox. A broken upload changes nothing.

        As with `cp`, a file goes inside a `path` that is a folder, or that ends in a slash.
        """
        from sandlot_protocol.archives import writing

        if os.path.isdir(local):
            archive = functools.partial(writing.pack, os.fspath(local))
            route = f"{self._route}/archive"
            await self._connection.request("PUT", route, params=_query(path), content=archive, timeout=_SLOW_SECONDS)
            return
        with open(local, "rb") as file:
            executable = bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)
            if not (path := _remote(path)).endswith("/"):
                try:
                    await self._write(path, file, executable=executable)
                    return
                except FileKindError:
                    if not (file.seekable() and await self._is_folder(path)):
                        raise
                file.seek(0)
            await self._write(posixpath.join(path, os.path.basename(local)), file, executable=executable)

    async def download(self, path: AnyPath, local: AnyPath, *, limit: int | None = None) -> builtins.list[str]:
        """Stream a file, or what a folder holds, to this machine. It appears there whole or not at all.

        As with `cp`, a file goes inside a `local` that is a folder, or that ends in a slash.
        Nothing is written outside `local`. Returns a folder's names that were left out, such as links that lead
        outside it, and names that this system cannot hold. More than `limit` bytes raise TooLargeError.
        """
        try:
            await self._fetch(self._route, path, limit, functools.partial(save_whole, path, local))
            return []
        except FileKindError:
            pass
        return await self._fetch(f"{self._route}/archive", path, limit, functools.partial(_unpack, path, local))

    async def stat(self, path: AnyPath) -> FileInfo:
        return parse(FileInfo, await self._connection.request("GET", f"{self._route}/stat", params=_query(path)))

    async def exists(self, path: AnyPath) -> bool:
        try:
            await self.stat(path)
        except (FileMissingError, FileKindError):
            return False
        return True

    async def list(
        self, path: AnyPath = ".", *, depth: int = 1, hidden: bool = True, limit: int = DEFAULT_ENTRIES
    ) -> FileList:
        """What a folder holds, down to `depth` levels."""
        return await self._get("list", ListRequest, FileList, **_query(path), depth=depth, hidden=hidden, limit=limit)

    async def glob(
        self,
        pattern: str,
        path: AnyPath = ".",
        *,
        hidden: bool = False,
        exclude: Sequence[str] = (),
        limit: int = DEFAULT_ENTRIES,
    ) -> FileList:
        """The paths under a folder that fit a pattern such as `src/**/*.{py,md}`."""
        fields = {"pattern": pattern, "hidden": hidden, "exclude": exclude, "limit": limit}
        return await self._get("glob", GlobRequest, FileList, **_query(path), **fields)

    async def search(
        self,
        pattern: str,
        path: AnyPath = ".",
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        hidden: bool = False,
        exclude: Sequence[str] = (),
        limit: int = DEFAULT_MATCHES,
        timeout: float = DEFAULT_SEARCH_SECONDS,
    ) -> Matches:
        """The lines that match a regular expression, in a file or throughout a folder."""
        which = {**_query(path), "glob": glob, "hidden": hidden, "exclude": exclude}
        how = {"pattern": pattern, "ignore_case": ignore_case, "limit": limit, "timeout_seconds": timeout}
        return await self._get("search", SearchRequest, Matches, **which, **how)

    async def mkdir(self, path: AnyPath) -> FileInfo:
        """Make a folder and its parents, unless it exists."""
        return await self._post("mkdir", FolderRequest, FileInfo, once=False, **_query(path))

    async def move(self, source: AnyPath, destination: AnyPath, *, overwrite: bool = False) -> FileInfo:
        """Give a file or a folder a new path."""
        source, destination = _remote(source), _remote(destination)
        return await self._post(
            "move", MoveRequest, FileInfo, source=source, destination=destination, overwrite=overwrite
        )

    async def replace(self, path: AnyPath, old: str, new: str, *, all: bool = False) -> Replacement:
        """Replace text that occurs exactly once, or with `all`, everywhere. Otherwise it raises ConflictError."""
        return await self._post("replace", ReplaceRequest, Replacement, path=_remote(path), old=old, new=new, all=all)

    async def delete(self, path: AnyPath, *, recursive: bool = False) -> None:
        """Delete a file or an empty folder; with `recursive`, a folder and all in it."""
        query = {**_query(path), "recursive": recursive}
        await self._connection.request_once("DELETE", self._route, params=query, timeout=_SLOW_SECONDS)

    def watch(self, path: AnyPath = ".", *, recursive: bool = False) -> Opening[AsyncWatch]:
        """Follow the changes in a folder. None that is made after this returns is missed."""
        with checked():
            query = WatchRequest(path=_remote(path), recursive=recursive).to_json()
        return Opening(AsyncWatch._start(self._connection, f"{self._route}/watch", query))

    async def _write(self, path: AnyPath, data: bytes | str | BinaryIO, **flags: bool) -> None:
        content = _content(data)
        only_once = flags.get("append") or isinstance(content, AsyncIterator)
        send = self._connection.request_once if only_once else self._connection.request
        await send("PUT", self._route, params={**_query(path), **flags}, content=content, timeout=_SLOW_SECONDS)

    async def _is_folder(self, path: AnyPath) -> bool:
        """A link to a folder is one too."""
        try:
            await self.list(path, limit=1)
        except (FileMissingError, FileKindError):
            return False
        return True

    async def _get(self, action: str, kind: type[Request], reply: type[M], /, **fields: object) -> M:
        with checked():
            query = kind.model_validate(fields).to_json()
        return parse(reply, await self._connection.request("GET", f"{self._route}/{action}", params=query))

    async def _post(
        self, action: str, kind: type[Request], reply: type[M], /, *, once: bool = True, **fields: object
    ) -> M:
        with checked():
            body = kind.model_validate(fields).to_json()
        send = self._connection.request_once if once else self._connection.request
        return parse(reply, await send("POST", f"{self._route}/{action}", json=body, timeout=_SLOW_SECONDS))

    async def _fetch(
        self, route: str, path: AnyPath, limit: int | None, take: Callable[[AsyncIterator[bytes]], Awaitable[T]]
    ) -> T:
        """If the reply breaks off, `take` is given a new one from its start."""
        attempts, tries = self._connection.attempts(), 0
        while True:
            try:
                async with self._connection.stream(
                    "GET", route, params=_query(path), timeout=_SLOW_SECONDS
                ) as response:
                    tries += 1
                    return await take(_limit_size(limit, path, response.aiter_bytes()))
            except Dropped as error:
                if tries == _DOWNLOAD_TRIES:
                    raise GatewayError(
                        f"The download of {_remote(path)} broke off {tries} times. "
                        "A file may be changing, or the connection is bad."
                    ) from error
                if not await attempts.wait():
                    raise


class Files:
    def __init__(self, twin: AsyncFiles) -> None:
        self._async = twin

    read = blocking(AsyncFiles.read)
    read_text = blocking(AsyncFiles.read_text)
    write = blocking(AsyncFiles.write)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    list = blocking(AsyncFiles.list)
    glob = blocking(AsyncFiles.glob)
    search = blocking(AsyncFiles.search)
    mkdir = blocking(AsyncFiles.mkdir)
    move = blocking(AsyncFiles.move)
    replace = blocking(AsyncFiles.replace)
    delete = blocking(AsyncFiles.delete)
    watch = blocking_wrapped(AsyncFiles.watch, Watch)


def _remote(path: AnyPath) -> str:
    """A sandbox is Linux, where a Windows Path's backslashes would be part of a name."""
    return path.as_posix() if isinstance(path, PurePath) else os.fspath(path)


def _query(path: AnyPath) -> dict[str, str]:
    return {"path": _remote(path)}


def _content(data: bytes | str | BinaryIO) -> bytes | AsyncIterator[bytes] | Callable[[], AsyncIterator[bytes]]:
    """A file that can be rewound can be sent again."""
    if isinstance(data, bytes | bytearray | memoryview | str):
        return data.encode() if isinstance(data, str) else bytes(data)
    return functools.partial(_chunks, data, data.tell()) if getattr(data, "seekable", bool)() else _chunks(data)


async def _chunks(file: BinaryIO, start: int | None = None) -> AsyncIterator[bytes]:
    if start is not None:
        file.seek(start)
    while chunk := await call_back(file.read, CHUNK_BYTES):
        yield chunk


async def _limit_size(limit: int | None, path: AnyPath, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        if limit is not None and size > limit:
            raise TooLargeError(f"{_remote(path)} is larger than {limit:,} bytes.")
        yield chunk


async def _joined(chunks: AsyncIterator[bytes]) -> bytes:
    return b"".join([chunk async for chunk in chunks])


def _target(path: AnyPath, local: AnyPath) -> Path:
    target = Path(local)
    if os.fspath(local).endswith(("/", os.sep)) or target.is_dir():
        # The path may have come from the sandbox, and on Windows a name can hold a drive or a backslash.
        if (name := posixpath.basename(_remote(path))) in ("", "..") or name != PurePath(name).name:
            raise FileError(f"{name!r} cannot be the name of a file here. Give `local` a name of its own.")
        target /= name
    if target.exists() and not target.is_file():
        number = errno.EISDIR if target.is_dir() else errno.EINVAL
        raise OSError(number, "It is there already, and is not a regular file", os.fspath(target))
    return target


async def save_whole(path: AnyPath, local: AnyPath, chunks: AsyncIterator[bytes]) -> Path:
    """Write the file `local`, or one with the name of `path` if that is a folder. A failure leaves it as it was."""
    target = _target(path, local)
    partial = target.parent / f".sandlot-{uuid.uuid4().hex}"
    try:
        with suppress(FileExistsError):  # A file is in the way, which `open` says more plainly.
            target.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "xb") as file:
            async for chunk in chunks:
                file.write(chunk)
        partial.replace(target)
    except OSError as error:
        if error.filename != os.fspath(partial):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(target)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
    return target


async def _unpack(path: AnyPath, local: AnyPath, chunks: AsyncIterator[bytes]) -> list[str]:
    from sandlot_protocol.archives import reading

    try:
        return await reading.unpack(chunks, os.fspath(local), outward_links=False)
    except reading.BadArchive as error:
        raise FileError(f"The sandbox's archive of {_remote(path)} cannot be used: {error}.") from None
