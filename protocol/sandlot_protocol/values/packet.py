"""A packet is a JSON tree, followed by the raw bytes that the tree points into.

In the tree, None, booleans, short strings, small integers and finite floats stand for themselves. Everything else
is a list of a tag and its parts.
"""

from __future__ import annotations

import json
import struct
from typing import Any

Tree = Any

FORMAT_VERSION = 1
MAX_DEPTH = 100
_HEADER = struct.Struct("!3sBQ")
_MAGIC = b"SLV"


class Unencodable(Exception):
    """`path` leads from the whole value to the part that is at fault."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def within(self, step: str) -> Unencodable:
        self.path.insert(0, step)
        return self

    def __str__(self) -> str:
        steps = self.path if len(self.path) <= 12 else [*self.path[:8], "..."]
        return f"{''.join(steps) or 'the value'} {self.args[0]}"


class Undecodable(Exception):
    pass


class PacketWriter:
    def __init__(self) -> None:
        self._blobs: list[bytes | memoryview] = []
        self._size = 0

    def add(self, data: bytes | memoryview) -> list[int]:
        """`data` is not copied, so it must not change before the packet is written."""
        self._blobs.append(data)
        self._size += len(data)
        return [self._size - len(data), len(data)]

    def pieces(self, tree: Tree) -> list[bytes | memoryview]:
        text = json.dumps(tree, ensure_ascii=False, separators=(",", ":")).encode(errors="surrogatepass")
        return [_HEADER.pack(_MAGIC, FORMAT_VERSION, len(text)), text, *self._blobs]


class PacketReader:
    def __init__(self, data: bytes | bytearray, *, trusted: bool = False) -> None:
        try:
            magic, version, length = _HEADER.unpack_from(data)
            if (magic, version) != (_MAGIC, FORMAT_VERSION):
                raise Undecodable("it is of another format. The SDK and the sandbox's image may differ in version")
            rest = memoryview(data)[_HEADER.size :]
            self.tree: Tree = json.loads(str(rest[:length], "utf-8", "surrogatepass"))
        except (struct.error, ValueError, RecursionError):
            raise Undecodable("it is malformed, or nested too deeply") from None
        self._blobs = rest[length:]
        # Pointing at the same bytes many times must not make a small packet into a huge value.
        self._unread = float("inf") if trusted else len(self._blobs)

    def take(self, place: list[int]) -> memoryview:
        start, length = place
        self._unread -= length
        if start < 0 or length < 0 or start + length > len(self._blobs) or self._unread < 0:
            raise Undecodable("it points at bytes that it does not hold")
        return self._blobs[start : start + length]
