"""Search files for a regular expression, in a process of its own: nothing else can interrupt a slow match.

It reads its order from one pipe, and writes to another: an empty line once it is ready, a line of JSON for each
match, and one about the whole.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from sandlot_guest.files.patterns import Walk, as_text

_PIECE_BYTES = 1024 * 1024
_SHOWN_CHARACTERS = 500


def main() -> None:
    with open(int(sys.argv[1]), "rb") as orders:
        order = json.load(orders)
    with open(int(sys.argv[2]), "w", buffering=1) as report:
        print(file=report)
        try:
            pattern = re.compile(order["pattern"], re.IGNORECASE if order["ignoreCase"] else 0)
            glob = order["glob"] or "*"
            walk = Walk(
                order["path"],
                glob if "/" in glob else f"**/{glob}",
                hidden=order["hidden"],
                seconds=order["timeoutSeconds"],
                exclude=order["exclude"],
            )
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            print(json.dumps({"invalid": str(error)}), file=report)
            return
        files: Iterable[tuple[str, str, int | None]] = [(order["path"], order["path"], None)]
        if os.path.isdir(order["path"]):
            files = ((at.path(entry.name), entry.name, at.fd) for at, entry, fits in walk if fits and entry.is_file)
        for path, name, folder in files:
            for match in _matches(name, folder, pattern):
                print(json.dumps({"path": as_text(path), **match}), file=report)
        print(json.dumps({"truncated": walk.truncated}), file=report)


def _matches(name: str, folder: int | None, pattern: re.Pattern[str]) -> Iterator[dict[str, object]]:
    with suppress(OSError), open(name, "rb", opener=partial(os.open, dir_fd=folder)) as file:
        if b"\0" in file.peek():
            return
        number, reported = 1, 0
        while piece := file.readline(_PIECE_BYTES):
            line = piece.decode(errors="replace").rstrip("\r\n")
            if number != reported and (found := pattern.search(line)):
                reported = number
                start = max(0, found.start() - _SHOWN_CHARACTERS // 5) if len(line) > _SHOWN_CHARACTERS else 0
                yield {"line": number, "text": line[start : start + _SHOWN_CHARACTERS]}
            number += piece.endswith(b"\n")
