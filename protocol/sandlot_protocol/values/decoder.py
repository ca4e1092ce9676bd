"""Turn a packet's tree back into a value. The tree may be hostile: whatever is wrong with it is `Undecodable`."""

from __future__ import annotations

import collections
import datetime
import importlib
import pathlib
import re
from collections.abc import Callable
from typing import Any

from sandlot_protocol.values import arrays, frames, records
from sandlot_protocol.values.encoder import FACTORIES
from sandlot_protocol.values.packet import MAX_DEPTH, PacketReader, Tree, Undecodable

_PATHS = {"native": pathlib.Path, "posix": pathlib.PurePosixPath, "windows": pathlib.PureWindowsPath}
# Keys that are made to share one hash take quadratic time to put in a set or a dict.
_MAX_COLLISIONS = 256
_library = importlib.import_module

_READERS: dict[str, Callable[..., Any]] = {
    "int": lambda d, digits: int(digits, 16),
    "float": lambda d, text: float(text),
    "str": lambda d, place: str(d.packet.take(place), "utf-8", "surrogatepass"),
    "bytes": lambda d, place: bytes(d.packet.take(place)),
    "bytearray": lambda d, place: bytearray(d.packet.take(place)),
    "complex": lambda d, real, imaginary: complex(d.decode(real), d.decode(imaginary)),
    "range": lambda d, *bounds: range(*d.items(list(bounds))),
    "list": lambda d, items: d.items(items),
    "tuple": lambda d, items: tuple(d.items(items)),
    "set": lambda d, items: set(d.keys(items)),
    "frozenset": lambda d, items: frozenset(d.keys(items)),
    "deque": lambda d, items, limit: collections.deque(d.items(items), limit),
    "dict": lambda d, *pairs: d.mapping(*pairs),
    "ordered": lambda d, *pairs: collections.OrderedDict(d.mapping(*pairs)),
    "counter": lambda d, *pairs: collections.Counter(d.mapping(*pairs)),
    "defaultdict": lambda d, factory, *pairs: collections.defaultdict(FACTORIES[factory], d.mapping(*pairs)),
    "date": lambda d, text: datetime.date.fromisoformat(text),
    "datetime": lambda d, text, fold, zone: datetime.datetime.fromisoformat(text).replace(
        fold=fold, tzinfo=d.decode(zone)
    ),
    "time": lambda d, text, fold, zone: datetime.time.fromisoformat(text).replace(fold=fold, tzinfo=d.decode(zone)),
    "timedelta": lambda d, days, seconds, microseconds: datetime.timedelta(days, seconds, microseconds),
    "offset": lambda d, offset: datetime.timezone(d.decode(offset)),
    "zone": lambda d, key: _library("zoneinfo").ZoneInfo(_matching(r"[A-Za-z0-9_+/-]{1,64}", key)),
    "decimal": lambda d, text: _library("decimal").Decimal(str(text)),
    "fraction": lambda d, text: _library("fractions").Fraction(_matching(r"-?\d{1,4000}(/\d{1,4000})?", text)),
    "uuid": lambda d, digits: _library("uuid").UUID(digits),
    "path": lambda d, flavour, text: _PATHS[flavour](text),
    "record": lambda d, kind, name, state: d.record(kind, name, d.attributes(state)),
    "numpy": arrays.decode,
    "pandas": frames.decode,
}


def _matching(pattern: str, text: str) -> str:
    if not re.fullmatch(pattern, text):
        raise ValueError(f"unexpected {text[:40]!r}")
    return text


class Decoder:
    """A subclass says which classes a tree may name, and may add tags."""

    max_depth = 3 * MAX_DEPTH // 2

    def __init__(self, packet: PacketReader) -> None:
        self.packet = packet
        self.readers = dict(_READERS)
        self._depth = 0

    def find_class(self, kind: str, name: Tree) -> type | None:
        return None

    def value(self, tree: Tree) -> Any:
        try:
            return self.decode(tree)
        except Undecodable:
            raise
        except Exception as error:
            raise Undecodable(f"it is malformed ({type(error).__name__}: {ascii(error.args)[:200]})") from None

    def decode(self, tree: Tree) -> Any:
        if type(tree) is not list:
            if type(tree) is dict:
                raise Undecodable("it holds an object with no tag")
            return tree
        if tree[0] not in self.readers:
            raise Undecodable(f"it holds the unknown type {ascii(tree[0])[:80]}")
        if self._depth > self.max_depth:
            raise Undecodable("it is nested too deeply")
        self._depth += 1
        try:
            return self.readers[tree[0]](self, *tree[1:])
        finally:
            self._depth -= 1

    def items(self, trees: list[Tree]) -> list[Any]:
        if type(trees) is not list:
            raise Undecodable("it holds a malformed list")
        return list(map(self.decode, trees)) if {list, dict} & set(map(type, trees)) else list(trees)

    def keys(self, trees: list[Tree]) -> list[Any]:
        keys = self.items(trees)
        if len(keys) > _MAX_COLLISIONS:
            hashes = sorted(map(hash, keys))
            if any(map(int.__eq__, hashes, hashes[_MAX_COLLISIONS:])):
                raise Undecodable("too many of its keys have the same hash")
        return keys

    def mapping(self, keys: list[Tree], values: list[Tree]) -> dict[Any, Any]:
        return dict(zip(self.keys(keys), self.items(values), strict=True))

    def attributes(self, trees: dict[str, Tree]) -> dict[str, Any]:
        return {name: self.decode(tree) for name, tree in trees.items()}

    def record(self, kind: str, name: Tree, state: dict[str, Any]) -> Any:
        if cls := self.find_class(kind, name):
            return records.build(kind, cls, state)
        if kind == "namedtuple":
            return tuple(state.values())
        raise Undecodable(f"it holds an instance of {ascii(name[1])[:100]}, a class that the caller does not have")
