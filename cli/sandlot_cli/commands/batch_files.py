"""The two files of `sandlot batch`: the lines to run, and the results, from which an interrupted batch continues."""

import codecs
import hashlib
import io
import json
import os
import sys
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pydantic_core

from sandlot import InvalidRequestError, Result, SandlotError

_MAX_LINE_CHARACTERS = 64 * 1024**2
_RECORD_START = b'{"line":'
_PAGE_LINES = 1024
_FORM = 'Each line must be one JSON object, such as {"python": "print(1)"}.'

Label = dict[str, Any]
"""The fields of a record that say which line it is for."""


@dataclass(frozen=True)
class Line:
    number: int
    text: str

    @property
    def digest(self) -> int:
        """Never 0."""
        data = self.text.encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) or 1

    def parse(self) -> dict[str, Any]:
        if len(self.text) >= _MAX_LINE_CHARACTERS:
            raise InvalidRequestError("The line is longer than 64 MiB.")
        try:
            body = pydantic_core.from_json(self.text.encode(), allow_inf_nan=False)
        except UnicodeError:
            raise InvalidRequestError("The line is not UTF-8. Save the file as UTF-8.") from None
        except ValueError as error:
            raise InvalidRequestError(f"The line is not JSON: {str(error).replace('line 1 ', '')}. {_FORM}") from None
        if not isinstance(body, dict):
            raise InvalidRequestError(_FORM)
        return body


def read_lines(path: str) -> Iterator[Line]:
    """Those that are not blank. The file is opened at once, so that a wrong name is the first error."""
    try:
        # It is never closed explicitly, which would wait for a thread that is blocked in reading it.
        return _lines(open(0 if path == "-" else path, "rb", closefd=path != "-"), path)
    except OSError as error:
        raise SandlotError(f"Cannot read {path}: {error.strerror}") from None


def _lines(file: io.BufferedReader, path: str) -> Iterator[Line]:
    try:
        is_wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell's `>` writes.
        text, number = io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8", "surrogateescape"), 0
        while line := text.readline(_MAX_LINE_CHARACTERS):
            number, rest = number + 1, line
            while rest and not rest.endswith("\n") and len(rest) == _MAX_LINE_CHARACTERS:
                rest = text.readline(_MAX_LINE_CHARACTERS)
            # Files that were joined with `cat` have a byte order mark in the middle too.
            if line := line if len(line) == _MAX_LINE_CHARACTERS else line.removeprefix("\ufeff").strip():
                yield Line(number, line)
    except (OSError, UnicodeError) as error:
        raise SandlotError(f"Cannot read {path}: {error}") from None


def label(line: Line, body: dict[str, Any]) -> Label:
    """This takes the line's own `id` out of its body."""
    return {"line": line.number, **({"id": body.pop("id")} if "id" in body else {}), "digest": f"{line.digest:016x}"}


def record(label: Label, result: Result) -> bytes:
    """It is ASCII, so a program's output cannot control a terminal, and no reader splits it at U+2028."""
    return json.dumps(label | {"result": result.model_dump(mode="json")}, separators=(",", ":")).encode() + b"\n"


class Output:
    """Where records go. If it is a file that has some already, they are kept."""

    def __init__(self, path: str) -> None:
        self.name = "stdout" if path == "-" else path
        self.statuses: Counter[str] = Counter()
        self._digests: defaultdict[int, array[int]] = defaultdict(lambda: array("Q", bytes(8 * _PAGE_LINES)))
        self._last_line = self._whole_bytes = 0
        self._lacks_newline = False
        try:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
            self.fd = 1 if path == "-" else os.open(path, flags, 0o666)
            self.can_continue = path not in ("-", "/dev/stdout") and os.path.isfile(path)
            if self.can_continue:
                self._lock()
                self._read_records()
        except OSError as error:
            raise SandlotError(f"Cannot write to {path}: {error.strerror}") from None

    def unfinished(self, lines: Iterator[Line]) -> Iterator[Line]:
        """Check every record against its line before anything is run or written, and give the lines that have none."""
        skipped = tempfile.TemporaryFile("w+") if self._last_line else io.StringIO()  # noqa: SIM115
        matched = 0
        for line in lines if self._last_line else ():
            page, place = divmod(line.number, _PAGE_LINES)
            if not (recorded := self._digests[page][place]):
                skipped.write(json.dumps([line.number, line.text]) + "\n")
            elif recorded != line.digest:
                raise self._refusal(f"line {line.number} of the input is not the one that it has a result for")
            matched += bool(recorded)
            if line.number >= self._last_line:
                break
        if matched < self.statuses.total():
            raise self._refusal("it has results for lines that the input lacks")
        if self.can_continue:
            self._end_last_record()

        def rest() -> Iterator[Line]:
            with skipped:
                skipped.seek(0)
                yield from (Line(*json.loads(text)) for text in skipped)
            yield from lines

        return rest()

    def _lock(self) -> None:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some file systems have no locks.
                try:
                    fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise SandlotError(f"Another `sandlot batch` is writing to {self.name}.") from None

    def _read_records(self) -> None:
        with open(self.name, "rb") as file:
            for number, text in enumerate(file, 1):
                if text.strip() and not self._note(text):
                    if not text.endswith(b"\n") and _RECORD_START.startswith(text[: len(_RECORD_START)]):
                        return  # It was being written when the batch was killed.
                    raise self._refusal(f"its line {number} is not a result of `sandlot batch`")
                self._whole_bytes += len(text)
                self._lacks_newline = not text.endswith(b"\n")

    def _note(self, text: bytes) -> bool:
        with suppress(ValueError, OverflowError, RecursionError):
            match json.loads(text):
                case {"line": int(number), "digest": str(digest), "result": {"status": str(status)}} if number > 0:
                    page, place = divmod(number, _PAGE_LINES)
                    self.statuses[status] += not self._digests[page][place]
                    self._digests[page][place] = int(digest, 16)
                    self._last_line = max(self._last_line, number)
                    return True
        return False

    def _end_last_record(self) -> None:
        try:
            if os.fstat(self.fd).st_size > self._whole_bytes:
                os.ftruncate(self.fd, self._whole_bytes)
            if self._lacks_newline:
                os.write(self.fd, b"\n")
        except OSError as error:
            raise SandlotError(f"Cannot write to {self.name}: {error.strerror}") from None

    def _refusal(self, why: str) -> SandlotError:
        return SandlotError(f"Cannot continue from {self.name}: {why}. It is unchanged. Give another file to -o.")
