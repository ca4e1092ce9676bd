"""Walk a folder within a time limit, for the paths that fit a pattern. Links are reported, never followed."""

from __future__ import annotations

import fnmatch
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sandlot_guest.files.tree_walk import Entry, TreeWalk

_MAX_FOLDER_ENTRIES = 100_000
_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

# What is left to match of each pattern that fits the path so far.
_Rests = set[tuple[str, ...]]


class Walk:
    """Goes in order of name, each folder before what it holds."""

    def __init__(self, root: str, pattern: str, *, hidden: bool, seconds: float, exclude: Sequence[str] = ()) -> None:
        self.truncated = False
        self._root = root
        self._patterns = {tuple(filter(None, each.split("/"))) for each in _alternatives(pattern)}
        self._hidden = hidden
        self._exclude = exclude
        self._deadline = time.monotonic() + seconds

    def __iter__(self) -> Iterator[tuple[TreeWalk, Entry, bool]]:
        """Each entry that it meets, where the walk stands, and whether the entry fits."""
        levels = [_with_empty_stars(self._patterns)]
        with TreeWalk(self._root, folder_limit=_MAX_FOLDER_ENTRIES) as walk:
            try:
                for entry in walk:
                    if time.monotonic() > self._deadline:
                        self.truncated = True
                        return
                    rests = self._after(entry.name, levels[-1])
                    yield walk, entry, () in rests
                    if entry.is_folder and (rests := _with_empty_stars(rests - {()})):
                        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                            walk.enter(entry.name, levels.pop)
                            levels.append(rests)
            except OSError:
                self.truncated = True
            self.truncated |= walk.left_out

    def _after(self, name: str, before: _Rests) -> _Rests:
        rests: _Rests = set()
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in self._exclude):
            return rests
        for rest in filter(None, before):
            if name.startswith(".") and not self._hidden and not rest[0].startswith("."):
                continue
            if rest[0] == "**":
                rests |= {rest, rest[1:]} if len(rest) == 1 else {rest}
            elif fnmatch.fnmatchcase(name, rest[0]):
                rests.add(rest[1:])
        return rests


def _with_empty_stars(rests: _Rests) -> _Rests:
    """`**` may stand for no folder at all."""
    while more := {rest[1:] for rest in rests if len(rest) > 1 and rest[0] == "**"} - rests:
        rests = rests | more
    return rests


def _alternatives(pattern: str) -> list[str]:
    pending, done = [pattern], []
    while pending:
        text = pending.pop()
        if group := _BRACES.search(text):
            pending += [text[: group.start()] + choice + text[group.end() :] for choice in group[1].split(",")]
        else:
            done.append(text)
        if len(pending) + len(done) > _MAX_ALTERNATIVES:
            raise ValueError(f"its braces stand for more than {_MAX_ALTERNATIVES} patterns")
    return done


def as_text(name: str) -> str:
    """A name may hold bytes that are not UTF-8, which JSON cannot carry."""
    return os.fsencode(name).decode(errors="replace")
