"""Questions about a sandbox's files, changes to them, and the answers."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import ConfigDict, Field, StrictBool

from sandlot.models.fields import Model, Path, Request

DEFAULT_ENTRIES = 1000
DEFAULT_MATCHES = 200
DEFAULT_SEARCH_SECONDS = 20.0
MAX_RESULTS = 50_000
MAX_DEPTH = 64
Count = Annotated[int, Field(ge=1, le=MAX_RESULTS)]
_Whole = Annotated[int, Field(ge=0, lt=2**63)]
Names = Annotated[list[Path], Field(max_length=64)]


class FileInfo(Model):
    """One entry of a folder. A link is described itself, and not followed."""

    model_config = ConfigDict(allow_inf_nan=False)

    path: str
    """Absolute."""
    name: str
    kind: str
    """file, folder, link or other."""
    size: _Whole
    """In bytes."""
    mode: _Whole
    """The permission bits."""
    modified: float
    """In seconds since 1970."""
    target: str | None = None
    """Where a link points."""
    resolved: str | None = None
    """The absolute path that a link leads to in the end, unless it is broken."""
    resolved_kind: str | None = None
    """The kind of what is there."""
    owner: str | None = None
    """A name, or an id that has none."""
    group: str | None = None


class FileList(Model):
    entries: list[FileInfo]
    """In order of name, each folder before what it holds."""
    truncated: bool
    """Whether there may be more."""

    def __iter__(self) -> Iterator[FileInfo]:  # type: ignore[override]
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Match(Model):
    path: str
    line: _Whole
    """From 1."""
    text: str
    """The line, or of a long one the 500 characters around the match."""


class Matches(Model):
    matches: list[Match]
    truncated: bool
    """Whether the limit or the timeout ended the search."""

    def __iter__(self) -> Iterator[Match]:  # type: ignore[override]
        return iter(self.matches)

    def __len__(self) -> int:
        return len(self.matches)


class Replacement(Model):
    count: _Whole
    """How many places were changed."""
    line: _Whole
    """The line of the first."""


class FileChange(Model):
    """One change in a watched folder."""

    type: str
    """create, write, chmod (also for owners and times), remove, or rename. A rename has the old name, and a create
    with the new name follows."""
    path: str
    """Absolute."""
    name: str
    """The path within the watched folder."""
    entry: FileInfo | None = None
    """What was at the path as this was sent, except after a remove or a rename."""


class WatchRequest(Request):
    path: Path
    """The folder. A relative path starts at the image's WORKDIR, or else /workspace (/home/NAME with `user`)."""
    recursive: bool = False
    """Whether to watch the folders inside it too, new ones included."""


class ListRequest(Request):
    path: Path = "."
    """The folder. A relative path starts at the image's WORKDIR, or else /workspace (/home/NAME with `user`)."""
    depth: Annotated[int, Field(ge=1, le=MAX_DEPTH)] = 1
    """How many levels to list."""
    hidden: bool = True
    """Whether to include names that start with a dot."""
    limit: Count = DEFAULT_ENTRIES


class GlobRequest(Request):
    pattern: Path
    """Such as `src/**/*.{py,md}`. `**` is any number of folders."""
    path: Path = "."
    """The folder that the pattern starts at."""
    hidden: bool = False
    """Whether wildcards match names that start with a dot."""
    exclude: Names = Field(default_factory=list)
    """Patterns for names to skip, such as `node_modules`."""
    limit: Count = DEFAULT_ENTRIES


class SearchRequest(Request):
    pattern: Annotated[str, Field(min_length=1, max_length=16_384)]
    """A Python regular expression, tried on each line. Binary files are skipped."""
    path: Path = "."
    """A file, or a folder to search throughout."""
    glob: Path | None = None
    """Only files that fit this. With no slash, it is for their names."""
    ignore_case: bool = False
    hidden: bool = False
    """Whether to search names that start with a dot."""
    exclude: Names = Field(default_factory=list)
    """Patterns for names to skip, such as `node_modules`."""
    limit: Count = DEFAULT_MATCHES
    timeout_seconds: Annotated[float, Field(gt=0, le=45)] = DEFAULT_SEARCH_SECONDS
    """When to answer with what has been found."""


class FolderRequest(Request):
    path: Path
    """Its parents are made too. It may exist already."""


class MoveRequest(Request):
    source: Path
    destination: Path
    """The new path itself, not a folder to move into. Its parents are made."""
    overwrite: StrictBool = False
    """Whether to replace a file or an empty folder that is there."""


class ReplaceRequest(Request):
    path: Path
    old: Annotated[str, Field(min_length=1, max_length=4 * 1024 * 1024)]
    """The exact text."""
    new: Annotated[str, Field(max_length=4 * 1024 * 1024)]
    all: StrictBool = False
    """Without this, the text must occur exactly once."""
