"""The folder that COPY and ADD read from, without what .dockerignore leaves out."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from e2b_dockerfile_utils import PatternMatcher

from sandlot.builds.errors import BuildError

WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Source:
    name: str
    """As the Dockerfile calls it, which for a link is not its target's name."""
    path: Path
    """A file or a folder in the context, with no link on the way to it."""


class Context:
    def __init__(self, folder: Path, ignored: PatternMatcher) -> None:
        self._root = folder.resolve()
        self._ignored = ignored

    def find(self, source: str) -> list[Source]:
        """As in Docker, the context is the root of `source`, and a pattern may match nothing."""
        parts = posixpath.normpath(f"/{source}").strip("/").split("/")
        found = [Source("", self._root)]
        for part in filter(None, parts):
            found = [inner for outer in found for inner in self._step(outer.path, part)]
        if not found and not WILDCARD.search(source):
            if self._ignored.matches("/".join(parts)):
                raise BuildError(f"{source} is left out of the context by .dockerignore.")
            raise BuildError(f"{source} is not in the context, {self._root}.")
        return found

    def walk(self, folder: Path) -> Iterator[Path]:
        """All that it holds, in order, with each folder before its content. Links are not followed."""
        for path in sorted(folder.iterdir()):
            if self._includes(path):
                yield path
                if _is_real_folder(path):
                    yield from self.walk(path)

    def _step(self, folder: Path, part: str) -> Iterator[Source]:
        if not folder.is_dir():
            return
        names = [part]
        if WILDCARD.search(part):
            names = [name for name in sorted(os.listdir(folder)) if fnmatchcase(name, part.replace("[^", "[!"))]
        for name in names:
            if not self._includes(path := folder / name):
                continue
            if not (target := Path(os.path.realpath(path))).is_relative_to(self._root):
                raise BuildError(f"{path} leads outside the context, to {target}. Copy that into the context.")
            if target == self._root or self._includes(target):
                yield Source(name, target)

    def _includes(self, path: Path) -> bool:
        """Sockets, pipes and devices are left out. An ignored folder stays if a `!` rule keeps something in it."""
        if not (path.is_symlink() or path.is_file() or path.is_dir()):
            return False
        name = path.relative_to(self._root).as_posix()
        if not self._ignored.matches(name):
            return True
        return _is_real_folder(path) and self._ignored.may_match_under(name) and any(self.walk(path))


def _is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
