"""numpy's arrays and scalars, as their type, their shape and their raw bytes."""

from __future__ import annotations

import importlib
import math
import re
from typing import Any

from sandlot_protocol.values.interfaces import ValueDecoder, ValueEncoder
from sandlot_protocol.values.packet import Tree, Undecodable, Unencodable

# No objects: their bytes are pointers.
_PLAIN_TYPE = r"[<>|=]([biufcSU]\d{1,9}|[mM]8(\[\d{0,9}[a-zA-Z]{1,2}\])?)"
_LAST_CODE_POINT = 0x10FFFF


def load(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError:
        raise Undecodable(f"it holds a {library} value, and {library} is not installed on the receiving side") from None


def encode(encoder: ValueEncoder, value: Any) -> Tree:
    numpy = load("numpy")
    if isinstance(value, numpy.generic):
        # A receiver with no numpy takes the plain Python value.
        plain = value.item() if value.dtype.kind in "biufcSU" and value.dtype.char not in "gG" else None
        return ["numpy", "scalar", encode(encoder, numpy.asarray(value)), encoder.encode(plain)]
    if isinstance(value, numpy.ma.MaskedArray if type(value).__module__.startswith("numpy.ma") else ()):
        return ["numpy", "masked", *encoder.items([value.data, numpy.ma.getmaskarray(value)])]
    if not isinstance(value, numpy.ndarray):
        return None
    value, shape = numpy.asarray(value), list(value.shape)
    if value.dtype.names:
        titles = {name: field[2] for name, field in value.dtype.fields.items() if len(field) > 2}
        return ["numpy", "fields", shape, encoder.attributes({name: value[name] for name in value.dtype.names}), titles]
    if value.dtype.kind in "OT":
        return ["numpy", "objects", shape, encoder.items(value.astype(object).flat)]
    if not re.fullmatch(_PLAIN_TYPE, value.dtype.str):
        raise Unencodable(f"is an array of {value.dtype}, which cannot cross to or from a sandbox")
    data = numpy.ascontiguousarray(value).reshape(-1).view("u1").data if value.nbytes else b""
    return ["numpy", "plain", shape, value.dtype.str, encoder.packet.add(data)]


def decode(decoder: ValueDecoder, form: str, *parts: Any) -> Any:
    if form == "scalar":
        try:
            load("numpy")
        except Undecodable:
            if parts[1] is None:
                raise
            return decoder.decode(parts[1])
        return _array(load("numpy"), decoder.decode(parts[0]))[()]
    numpy = load("numpy")
    if form == "masked":
        return numpy.ma.MaskedArray(*(_array(numpy, decoder.decode(part)) for part in parts[:2]))
    return {"plain": _plain, "objects": _objects, "fields": _fields}[form](numpy, decoder, *parts)  # type: ignore[operator]


def _array(numpy: Any, value: Any) -> Any:
    """numpy would make an array of a range, of any length that a reply named."""
    if not isinstance(value, numpy.ndarray):
        raise Undecodable("a part of an array is of another type")
    return value


def _plain(numpy: Any, decoder: ValueDecoder, shape: list[int], kind: str, place: list[int]) -> Any:
    if not re.fullmatch(_PLAIN_TYPE, kind):
        raise Undecodable(f"it holds an array of the type {ascii(kind)[:40]}")
    data = bytearray(decoder.packet.take(place))
    array = numpy.frombuffer(data, kind) if data else numpy.empty(0, kind)
    if array.dtype.kind == "U" and data and numpy.frombuffer(data, f"{kind[0]}u4").max() > _LAST_CODE_POINT:
        raise Undecodable("it holds an array of text that is not Unicode")
    return array.reshape(shape)


def _objects(numpy: Any, decoder: ValueDecoder, shape: list[int], items: list[Tree]) -> Any:
    array = numpy.empty(len(items), object)
    for index, item in enumerate(decoder.items(items)):
        array[index] = item
    return array.reshape(shape)


def _fields(numpy: Any, decoder: ValueDecoder, shape: list[int], trees: dict[str, Tree], titles: dict[str, str]) -> Any:
    columns = {name: _array(numpy, column) for name, column in decoder.attributes(trees).items()}
    if not columns or any(list(column.shape[: len(shape)]) != shape for column in columns.values()):
        raise Undecodable("an array's fields are not of its shape")
    if math.prod(shape) > max(column.size for column in columns.values()):
        raise Undecodable("an array's fields are empty")
    labels = {name: (titles[name], name) if name in titles else name for name in columns}
    array = numpy.empty(
        shape, [(labels[name], column.dtype, column.shape[len(shape) :]) for name, column in columns.items()]
    )
    for name, column in columns.items():
        array[name] = column
    return array
