"""The tools for a sandbox's files."""

from typing import Annotated

from mcp.types import CallToolResult
from pydantic import Field

from sandlot.errors import InvalidRequestError, TooLargeError
from sandlot.models import fields
from sandlot.models.files import FileInfo, GlobRequest, ListRequest, ReplaceRequest, SearchRequest
from sandlot_core.guests.link import Link
from sandlot_gateway.mcp import content
from sandlot_gateway.mcp.tools.actions import CHANGES, READS, SandboxAction
from sandlot_gateway.services import files

FilePath = Annotated[
    fields.Path,
    Field(description="A relative path starts at the image's WORKDIR, or else /workspace (/home/NAME with `user`)."),
]
_SCAN_BYTES = 4 * 1024 * 1024
_MAX_SCANS = 16
_MAX_EDIT = 4 * 1024 * 1024
_CLUTTER = ["node_modules", "__pycache__"]


class ReadFile(SandboxAction):
    """Read a text file in the sandbox, or look at an image (PNG, JPEG, GIF or WebP). A long file comes a part at a
    time, with a note that gives the next part's offset."""

    tool_name = "read_file"
    hints = READS

    path: FilePath
    offset: Annotated[int, Field(ge=0, le=2**53 - 1)] = 0
    """Bytes to skip."""
    start_line: Annotated[int, Field(ge=1)] = 1
    """The line to start at, instead of an offset. The first is 1."""
    line_count: Annotated[int, Field(ge=1)] | None = None
    """The most lines to give."""

    async def run(self, link: Link) -> CallToolResult:
        offset = self.offset or await self._start_of_line(link)
        data, goes_on = await files.read_part(link, self.path, content.MAX_TEXT_BYTES + 1, offset)
        if not offset and content.image_type(data):
            return await self._as_image(link)
        if not offset and b"\0" in data:
            raise InvalidRequestError(f"{self.path} is neither text nor an image. Examine it with run_python.")
        part = content.whole_characters(data, content.MAX_TEXT_BYTES)
        if self.line_count and part.count(b"\n") >= self.line_count:
            part = part[: _after_lines(part, self.line_count)]
        text = part.decode(errors="replace")
        if goes_on or len(part) < len(data):
            return content.reply(f"{text}\n[The file goes on. Call read_file with offset={offset + len(part)}.]")
        return content.reply(text or ("[The file ends before that.]" if offset else "[The file is empty.]"))

    async def _start_of_line(self, link: Link) -> int:
        if not (left := self.start_line - 1):
            return 0
        for offset in range(0, _MAX_SCANS * _SCAN_BYTES, _SCAN_BYTES):
            data, goes_on = await files.read_part(link, self.path, _SCAN_BYTES, offset)
            if (lines := data.count(b"\n")) >= left:
                return offset + _after_lines(data, left)
            if not goes_on:
                return offset + len(data)
            left -= lines
        raise TooLargeError("That line is more than 64 MiB into the file. Give an offset, or use sed with run_shell.")

    async def _as_image(self, link: Link) -> CallToolResult:
        data, goes_on = await files.read_part(link, self.path, content.MAX_IMAGE_BYTES)
        if goes_on:
            raise TooLargeError(
                f"{self.path} is too large to show. Save a smaller copy with run_python, and read that."
            )
        return content.reply(content.image(data))


class WriteFile(SandboxAction):
    """Write a text file in the sandbox, replacing any that is there. Its folders are made. To change a part of a
    file, use replace_in_file."""

    tool_name = "write_file"
    hints = CHANGES

    path: FilePath
    content: str
    """The text, which is written as UTF-8."""
    append: bool = False
    """Add to the end of the file instead."""

    async def run(self, link: Link) -> CallToolResult:
        data = self.content.encode(errors="replace")
        await files.write_bytes(link, self.path, data, append=self.append)
        return content.reply(f"{'Appended' if self.append else 'Wrote'} {len(data):,} bytes to {self.path}.")


class ReplaceInFile(SandboxAction):
    """Replace exact text in a file in the sandbox. Unless `all` is true, the text must occur exactly once, so include
    enough of the lines around it."""

    tool_name = "replace_in_file"
    hints = CHANGES

    path: FilePath
    old: Annotated[str, Field(min_length=1, max_length=_MAX_EDIT)]
    """The text as it is now, with its exact indentation. It is not a pattern."""
    new: Annotated[str, Field(max_length=_MAX_EDIT)]
    """What to put in its place."""
    all: bool = False
    """Replace every occurrence."""

    async def run(self, link: Link) -> CallToolResult:
        done = await files.replace(link, ReplaceRequest(path=self.path, old=self.old, new=self.new, all=self.all))
        places = "at" if done.count == 1 else f"in {done.count} places, from"
        return content.reply(f"Replaced it {places} line {done.line}.")


class ListFiles(SandboxAction):
    """List a folder in the sandbox, or find files by name. Each line is a path, with a file's size in bytes or a
    slash after a folder."""

    tool_name = "list_files"
    hints = READS

    path: fields.Path = "."
    """The folder. The default is the image's WORKDIR, or else /workspace (/home/NAME with `user`)."""
    depth: Annotated[int, Field(ge=1, le=64)] = 1
    """How many levels to list."""
    glob: fields.Path | None = None
    """Instead, find the paths under the folder that fit this, such as **/*.{py,md}."""

    async def run(self, link: Link) -> CallToolResult:
        if self.glob:
            found = await files.glob(link, GlobRequest(pattern=self.glob, path=self.path))
        else:
            found = await files.list_folder(link, ListRequest(path=self.path, depth=self.depth))
        lines = [*map(_entry, found.entries)]
        if found.truncated:
            lines.append("[There are more. Give a narrower path or glob, or a smaller depth.]")
        return content.reply(await content.shortened(link, "\n".join(lines) or "[nothing]"))


class SearchFiles(SandboxAction):
    """Search the text of files in the sandbox, as grep does. Each match is PATH:LINE:TEXT. It passes over binary
    files, names that start with a dot, and node_modules."""

    tool_name = "search_files"
    hints = READS

    pattern: Annotated[str, Field(min_length=1, max_length=16_384)]
    """A Python regular expression, tried on each line."""
    path: fields.Path = "."
    """A file, or a folder to search throughout. The default is the folder that commands start in."""
    glob: fields.Path | None = None
    """Only files whose names fit this, such as *.py."""
    ignore_case: bool = False
    """Match capitals and small letters alike."""

    async def run(self, link: Link) -> CallToolResult:
        found = await files.search(link, SearchRequest(**self.model_dump(), exclude=_CLUTTER))
        lines = [f"{match.path}:{match.line}:{match.text}" for match in found.matches]
        if found.truncated:
            lines.append("[The search stopped early. Give a narrower pattern, path or glob.]")
        return content.reply(await content.shortened(link, "\n".join(lines) or "[no matches]"))


def _after_lines(data: bytes, count: int) -> int:
    return len(data) - len(data.split(b"\n", count)[-1])


def _entry(entry: FileInfo) -> str:
    return entry.path + {"folder": "/", "link": f" -> {entry.target}"}.get(entry.kind, f" {entry.size}")


ACTIONS: list[type[SandboxAction]] = [ReadFile, WriteFile, ReplaceInFile, ListFiles, SearchFiles]
