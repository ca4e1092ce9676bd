"""Turn a value into a packet's tree."""

from __future__ import annotations

import collections
import datetime
import math
import pathlib
from collections.abc import Callable, Iterable
from typing import Any

from sandlot_protocol.values import arrays, frames, records
from sandlot_protocol.values.packet import MAX_DEPTH, PacketWriter, Tree, Unencodable

_LONG_TEXT = 64 * 1024
_BASES: tuple[Any, ...] = (str, int, float, bytes, dict, list, tuple, set)
_SEQUENCES: dict[type, str] = {list: "list", tuple: "tuple", set: "set", frozenset: "frozenset"}
_MAPPINGS: dict[type, str] = {dict: "dict", collections.OrderedDict: "ordered", collections.Counter: "counter"}
FACTORIES = {kind.__name__: kind for kind in (list, set, dict, int, float, str, collections.Counter)}
_LIBRARIES = {"numpy": arrays.encode, "pandas": frames.encode}
# By name, so that nothing has to be imported for a type that is not in use.
_TEXTS: dict[str, Callable[[Any], Tree]] = {
    "decimal.Decimal": lambda value: ["decimal", str(value)],
    "uuid.UUID": lambda value: ["uuid", value.hex],
    "fractions.Fraction": lambda value: ["fraction", str(value)],
}


def type_name(cls: type) -> str:
    return cls.__qualname__ if cls.__module__ in ("builtins", "__main__") else f"{cls.__module__}.{cls.__qualname__}"


class Encoder:
    """A subclass says how to name a class, and may take on values that this does not know."""

    def __init__(self) -> None:
        self.packet = PacketWriter()
        self._depth = 0

    def name_class(self, cls: type) -> Tree:
        return [cls.__module__, cls.__qualname__, None]

    def encode_other(self, value: Any) -> Tree:
        for base in _BASES:
            if isinstance(value, base):
                return self.encode("".join(value) if isinstance(value, str) else base(value))
        raise Unencodable(f"is of type {type_name(type(value))}, which cannot cross to or from a sandbox")

    def encode(self, value: Any) -> Tree:
        cls = type(value)
        if value is None or cls is bool:
            return value
        if cls is int:
            return value if -(2**63) <= value < 2**63 else ["int", hex(value)]
        if cls is float:
            return value if math.isfinite(value) else ["float", repr(value)]
        if cls is str:
            return value if len(value) < _LONG_TEXT else ["str", self.packet.add(value.encode(errors="surrogatepass"))]
        if self._depth >= MAX_DEPTH:
            raise Unencodable(f"holds itself, or is nested more than {MAX_DEPTH} deep")
        self._depth += 1
        try:
            return self._container(value) or self._scalar(value) or self._instance(value)
        finally:
            self._depth -= 1

    def items(self, values: Iterable[Any]) -> list[Tree]:
        trees: list[Tree] = []
        try:
            for value in values:
                trees.append(self.encode(value))
        except Unencodable as error:
            raise error.within(f"[{len(trees)}]") from None
        return trees

    def attributes(self, values: dict[str, Any]) -> dict[str, Tree]:
        return {name: self.at(f".{name}", value) for name, value in values.items()}

    def at(self, step: str, value: Any) -> Tree:
        try:
            return self.encode(value)
        except Unencodable as error:
            raise error.within(step) from None

    def zone(self, zone: datetime.tzinfo | None, moment: datetime.datetime | None = None) -> Tree:
        if zone is None:
            return None
        if isinstance(key := getattr(zone, "key", None) or getattr(zone, "zone", None), str):
            return ["zone", key]
        if (offset := zone.utcoffset(moment)) is None:
            raise Unencodable(f"has a time zone of type {type_name(type(zone))}, which has no name")
        return ["offset", self.encode(offset)]

    def _container(self, value: Any) -> Tree:
        cls = type(value)
        if cls in _SEQUENCES:
            return [_SEQUENCES[cls], self.items(value)]
        if cls in _MAPPINGS:
            return [_MAPPINGS[cls], *self._pairs(value)]
        if cls is collections.defaultdict and value.default_factory in FACTORIES.values():
            return ["defaultdict", value.default_factory.__name__, *self._pairs(value)]
        if cls is collections.deque:
            return ["deque", self.items(value), value.maxlen]
        return None

    def _pairs(self, mapping: dict[Any, Any]) -> tuple[list[Tree], list[Tree]]:
        keys, values = [], []
        for key, value in mapping.items():
            try:
                keys.append(self.encode(key))
                values.append(self.encode(value))
            except Unencodable as error:
                raise error.within(f"[{repr(key)[:40]}]") from None
        return keys, values

    def _scalar(self, value: Any) -> Tree:
        cls = type(value)
        if cls in (bytes, bytearray):
            return [cls.__name__, self.packet.add(bytes(value))]
        if cls is complex:
            return ["complex", self.encode(value.real), self.encode(value.imag)]
        if cls is range:
            return ["range", *self.items((value.start, value.stop, value.step))]
        if cls is datetime.date:
            return ["date", value.isoformat()]
        if cls in (datetime.datetime, datetime.time):
            zone = self.zone(value.tzinfo, value if cls is datetime.datetime else None)
            return [cls.__name__, value.replace(tzinfo=None).isoformat(), value.fold, zone]
        if cls is datetime.timedelta:
            return ["timedelta", value.days, value.seconds, value.microseconds]
        if cls is datetime.timezone or type_name(cls) == "zoneinfo.ZoneInfo":
            return self.zone(value)
        if isinstance(value, pathlib.Path):
            return ["path", "native", value.as_posix()]  # Every system reads slashes.
        if isinstance(value, pathlib.PurePath):
            return ["path", "windows" if isinstance(value, pathlib.PureWindowsPath) else "posix", str(value)]
        return _TEXTS[type_name(cls)](value) if type_name(cls) in _TEXTS else None

    def _instance(self, value: Any) -> Tree:
        library = str(type(value).__module__).partition(".")[0]
        if library in _LIBRARIES and (tree := _LIBRARIES[library](self, value)):
            return tree
        if kind := records.kind_of(type(value)):
            return ["record", kind, self.name_class(type(value)), self.attributes(records.state_of(kind, value))]
        return self.encode_other(value)
