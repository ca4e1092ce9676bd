"""AIO's `file` group."""

import base64
import posixpath
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from pydantic import Field, TypeAdapter

from sandlot.errors import InvalidRequestError, SandlotError
from sandlot.models.files import FileInfo, GlobRequest, ListRequest, Match, MoveRequest, ReplaceRequest, SearchRequest
from sandlot_core.guests.link import Link
from sandlot_core.resources.objects import timestamp
from sandlot_gateway.api.files import Download
from sandlot_gateway.api.parameters import Linked
from sandlot_gateway.compat.aio.envelope import Body, Count, Path, Reply, group, reply
from sandlot_gateway.compat.aio.uploads import Form
from sandlot_gateway.services import files
from sandlot_protocol.messages.files import ReadFile

router = group("file")
_MOST = 10_000
_CONTEXT_BYTES = 1024 * 1024
_SLICE_CHARACTERS = 64 * 1024
_ORDERS: dict[str, Callable[[FileInfo], Any]] = {
    "path": lambda entry: entry.path,
    "name": lambda entry: entry.name,
    "size": lambda entry: entry.size,
    "modified": lambda entry: entry.modified,
    "type": lambda entry: (entry.kind != "folder", entry.name),
}
_Order = Literal["path", "name", "size", "modified", "type"]
_Lines = Annotated[int, Field(ge=0, le=10)]


class Read(Body):
    file: Path
    start_line: int | None = None
    end_line: int | None = None


class Write(Body):
    file: Path
    content: str
    encoding: Literal["utf-8", "base64", "raw"] = "utf-8"
    append: bool = False
    leading_newline: bool = False
    trailing_newline: bool = False

    def data(self) -> bytes:
        try:
            if self.encoding == "utf-8":
                return ("\n" * self.leading_newline + self.content + "\n" * self.trailing_newline).encode()
            return base64.b64decode(self.content) if self.encoding == "base64" else self.content.encode("latin-1")
        except ValueError:
            raise InvalidRequestError(f"content is not valid {self.encoding}") from None


class Replace(Body):
    file: Path
    old_str: str
    new_str: str


class Search(Body):
    file: Path
    regex: str


class Find(Body):
    path: Path
    glob: str


class Grep(Body):
    path: Path
    pattern: str
    include: list[str] = Field(default_factory=list, fail_fast=True)
    exclude: list[str] = Field(default_factory=list, fail_fast=True)
    case_insensitive: bool = False
    fixed_strings: bool = False
    context_before: _Lines = 0
    context_after: _Lines = 0
    max_results: Annotated[int, Field(ge=1, le=2000)] = 500
    offset: Count = 0
    recursive: bool = True


class Glob(Body):
    path: Path
    pattern: str
    exclude: list[str] = Field(default_factory=list, fail_fast=True)
    include_hidden: bool = False
    files_only: bool = True
    include_metadata: bool = True
    max_results: Count = 5000
    sort_by: _Order = "path"
    sort_desc: bool = False


class List(Body):
    path: Path
    recursive: bool = False
    show_hidden: bool = True
    file_types: list[str] = Field(default_factory=list, fail_fast=True)
    max_depth: Count = 64
    include_size: bool = True
    include_permissions: bool = False
    sort_by: _Order = "name"
    sort_desc: bool = False


def line_count(text: str) -> int:
    """Only a newline ends a line, as in a search's numbers."""
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def line_range(text: str, first: int | None, end: int | None) -> str:
    """As a slice of its lines would give, without making a string of each of what may be millions."""
    first, end, _ = slice(first, end).indices(line_count(text))
    return text[_line_start(text, first) : _line_start(text, end)]


def _line_start(text: str, number: int) -> int:
    for start in range(0, len(text), _SLICE_CHARACTERS):
        piece = text[start : start + _SLICE_CHARACTERS]
        if number <= (count := piece.count("\n")):
            return start + len(piece) - len(piece.split("\n", number)[-1])
        number -= count
    return len(text)


@router.post("/read")
async def read(body: Read, link: Linked) -> Reply:
    text = (await files.read_bytes(link, body.file)).decode(errors="replace")
    if body.start_line or body.end_line is not None:
        text = line_range(text, body.start_line, body.end_line)
    return reply({"file": body.file, "content": text})


@router.post("/write")
async def write(body: Write, link: Linked) -> Reply:
    data = body.data()
    await files.write_bytes(link, body.file, data, append=body.append)
    return reply({"file": body.file, "bytes_written": len(data)})


@router.post("/replace")
async def replace(body: Replace, link: Linked) -> Reply:
    request = ReplaceRequest(path=body.file, old=body.old_str, new=body.new_str, all=True)
    try:
        count = (await files.replace(link, request)).count
    except SandlotError as error:
        if error.code != "text_not_found":
            raise
        count = 0
    return reply({"file": body.file, "replaced_count": count})


@router.post("/search")
async def search(body: Search, link: Linked) -> Reply:
    found = (await files.search(link, SearchRequest(path=body.file, pattern=body.regex, limit=_MOST))).matches
    return reply({"file": body.file, "matches": [m.text for m in found], "line_numbers": [m.line - 1 for m in found]})


@router.post("/find")
async def find(body: Find, link: Linked) -> Reply:
    found = await files.glob(link, GlobRequest(path=body.path, pattern=f"**/{body.glob}", limit=_MOST))
    return reply({"path": body.path, "files": [entry.path for entry in found.entries]})


@router.post("/grep")
async def grep(body: Grep, link: Linked) -> Reply:
    names = f"{{{','.join(body.include)}}}" if body.include[1:] else "".join(body.include) or "*"
    request = SearchRequest(
        path=body.path,
        pattern=re.escape(body.pattern) if body.fixed_strings else body.pattern,
        glob=names if body.recursive else f"/{names}",
        exclude=body.exclude,
        ignore_case=body.case_insensitive,
        limit=body.offset + body.max_results,
    )
    found = await files.search(link, request)
    matches = found.matches[body.offset :][: body.max_results]
    counts = {"match_count": len(matches), "files_matched": len({match.path for match in matches})}
    shown = await _with_context(link, matches, body.context_before, body.context_after)
    return reply({"path": body.path, "pattern": body.pattern, "matches": shown, "truncated": found.truncated, **counts})


@router.post("/glob")
async def glob(body: Glob, link: Linked) -> Reply:
    request = GlobRequest(
        path=body.path, pattern=body.pattern, exclude=body.exclude, hidden=body.include_hidden, limit=_MOST
    )
    found = await files.glob(link, request)
    entries = [entry for entry in found.entries if entry.kind != "folder" or not body.files_only]
    entries.sort(key=_ORDERS[body.sort_by], reverse=body.sort_desc)
    found_files = [_describe(entry) for entry in entries[: body.max_results]]
    extent = {"total_count": len(found_files), "truncated": found.truncated or len(found_files) < len(entries)}
    return reply({"path": body.path, "pattern": body.pattern, "files": found_files, **extent})


@router.post("/list")
async def list_folder(body: List, link: Linked) -> Reply:
    depth = max(1, min(body.max_depth, 64)) if body.recursive else 1
    found = await files.list_folder(
        link, ListRequest(path=body.path, depth=depth, hidden=body.show_hidden, limit=_MOST)
    )
    endings = tuple(body.file_types) or ""
    entries = [entry for entry in found.entries if entry.kind == "folder" or entry.name.endswith(endings)]
    entries.sort(key=_ORDERS[body.sort_by], reverse=body.sort_desc)
    folders = sum(entry.kind == "folder" for entry in entries)
    counts = {"total_count": len(entries), "directory_count": folders, "file_count": len(entries) - folders}
    hint = "There are more entries than these." if found.truncated else None
    return reply({"path": body.path, "files": [_describe(entry) for entry in entries], **counts}, hint=hint)


@router.get("/download")
async def download(path: Path, link: Linked) -> Response:
    return Download(link, ReadFile(path=path))


@router.post("/upload")
async def upload(request: Request, link: Linked) -> Reply:
    # The form may give the path after the file.
    form, arriving = Form(request), f"/tmp/.upload-{secrets.token_hex(8)}"
    await files.write_bytes(link, arriving, form.content())
    try:
        given = bytes(form.path) or b"/tmp/" + posixpath.basename(form.filename)
        path = TypeAdapter(Path).validate_python(given.decode(errors="replace"))
        await files.move(link, MoveRequest(source=arriving, destination=path, overwrite=True))
    except Exception:
        with suppress(SandlotError):
            await files.delete(link, arriving)
        raise
    return reply({"file_path": path, "file_size": form.size, "success": True})


async def _with_context(link: Link, matches: list[Match], before: int, after: int) -> list[Reply]:
    shown: list[Reply] = []
    path, lines = "", []
    for match in matches:
        shown.append({"file": match.path, "line_number": match.line, "line_content": match.text})
        if not (before or after):
            continue
        if path != match.path:
            path, (data, _) = match.path, await files.read_part(link, match.path, _CONTEXT_BYTES)
            lines = data.decode(errors="replace").removesuffix("\n").split("\n")
        earlier, later = lines[max(0, match.line - 1 - before) : match.line - 1], lines[match.line : match.line + after]
        shown[-1]["context_before"] = [line[:500] for line in earlier[:before]]
        shown[-1]["context_after"] = [line[:500] for line in later]
    return shown


def _describe(entry: FileInfo) -> Reply:
    return {
        "name": entry.name,
        "path": entry.path,
        "is_directory": entry.kind == "folder",
        "size": entry.size,
        "modified_time": timestamp(min(max(entry.modified, 1), 2**33)),
        "permissions": f"{entry.mode & 0o777:03o}",
        "extension": posixpath.splitext(entry.name)[1] or None,
    }
