"""Files and folders. A relative path starts at the home folder."""

from typing import Literal

from sandlot_protocol.messages.base import Count, Done, Download, Message, Query, Request, Upload

FileKind = Literal["file", "folder", "link", "other"]


class ReadFile(Download, op="read"):
    path: str
    offset: int = 0


class WriteFile(Upload, op="write"):
    path: str
    append: bool = False


class DeletePath(Request[Done], op="delete"):
    path: str
    recursive: bool


class PackFolder(Download, op="pack"):
    """The body is a tar archive."""

    path: str


class UnpackFolder(Upload, op="unpack"):
    """The body is a tar archive."""

    path: str


class FileEntry(Message):
    path: str
    name: str
    kind: FileKind
    size: Count
    mode: Count
    modified: float
    target: str | None = None


class StatPath(Query[FileEntry], op="stat"):
    path: str


class MakeFolder(Query[FileEntry], op="mkdir"):
    path: str


class MovePath(Query[FileEntry], op="move"):
    source: str
    destination: str
    overwrite: bool


class FileEntries(Message):
    entries: list[FileEntry]
    truncated: bool


class ListFolder(Query[FileEntries], op="list"):
    path: str
    depth: int
    hidden: bool
    limit: int


class GlobFiles(Query[FileEntries], op="glob"):
    path: str
    pattern: str
    hidden: bool
    exclude: list[str]
    limit: int


class SearchMatch(Message):
    path: str
    line: Count
    text: str


class SearchMatches(Message):
    matches: list[SearchMatch]
    truncated: bool


class SearchFiles(Query[SearchMatches], op="search"):
    path: str
    pattern: str
    glob: str | None
    ignore_case: bool
    hidden: bool
    exclude: list[str]
    limit: int
    timeout_seconds: float


class Replaced(Message):
    count: Count
    line: Count


class ReplaceText(Query[Replaced], op="replace"):
    path: str
    old: str
    new: str
    all: bool
