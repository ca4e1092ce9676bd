"""Files and folders. A relative path starts at the working folder, or at the home of the request's `user`.

What a request makes belongs to that user, or else to the sandbox's own.
"""

from typing import Literal

from sandlot_protocol.messages.base import Count, Done, Download, Message, Query, Request, Upload

FileKind = Literal["file", "folder", "link", "other"]
ChangeKind = Literal["create", "write", "chmod", "rename", "remove"]


class ReadFile(Download, op="read"):
    path: str
    offset: int = 0
    user: str | None = None


class WriteFile(Upload, op="write"):
    path: str
    append: bool = False
    executable: bool = False
    user: str | None = None


class DeletePath(Request[Done], op="delete"):
    path: str
    recursive: bool
    user: str | None = None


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
    resolved: str | None = None
    resolved_kind: FileKind | None = None
    owner: str | None = None
    group: str | None = None


class StatPath(Query[FileEntry], op="stat"):
    path: str
    user: str | None = None


class MakeFolder(Query[FileEntry], op="mkdir"):
    path: str
    user: str | None = None


class MovePath(Query[FileEntry], op="move"):
    source: str
    destination: str
    overwrite: bool
    user: str | None = None


class FileEntries(Message):
    entries: list[FileEntry]
    truncated: bool


class ListFolder(Query[FileEntries], op="list"):
    path: str
    depth: int
    hidden: bool
    limit: int
    user: str | None = None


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


class Watching(Message):
    id: str
    path: str


class WatchFolder(Request[Watching], op="watch"):
    """The reply comes once the watch is in place. Unless it is `polled`, `Changes` follow until a refusal ends them.

    A quiet watch sends an empty one every second.
    """

    path: str
    recursive: bool
    entries: bool
    polled: bool = False
    user: str | None = None


class Change(Message):
    kind: ChangeKind
    path: str
    name: str
    entry: FileEntry | None = None


class Changes(Message):
    items: list[Change]


class TakeChanges(Query[Changes], op="changes"):
    id: str


class EndWatch(Request[Done], op="unwatch"):
    id: str
