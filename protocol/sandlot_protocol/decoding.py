"""Read a message, and check it against its class. Every reply from a guest passes through here, and may be hostile.

Whatever a class declares, a number is finite and fits in 64 bits, and a string can be written as UTF-8.
"""

import binascii
import json
import re
from collections.abc import Callable
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, cast, get_args, get_origin

from sandlot_protocol.errors import Malformed, Refusal, RefusalCode, WireError
from sandlot_protocol.json_limits import check_complexity
from sandlot_protocol.messages.base import REQUESTS, REQUIRED, Between, Field, IfMalformed, Json, Message, R, Request

MAX_DOCUMENT_BYTES = 16 * 1024 * 1024
_DOCUMENT_PARTS = 200_000
_REFUSAL_CHARACTERS = 8192
_SURROGATE = re.compile("[\ud800-\udfff]")

_Reader = Callable[[Any], Any]


def decode(kind: type[R], value: object) -> R:
    """From parsed JSON. Raises `Malformed` at the first fault."""
    message: R = _reader(cast(Any, kind))(value)
    return message


def decode_request(value: Json) -> Request[Any]:
    if not (kind := REQUESTS.get((value["op"], value.get("want")))):
        raise Refusal("unsupported", f"The sandbox's image is too old for {value['op']}. Rebuild it.")
    try:
        return decode(kind, value)
    except Malformed as error:
        raise Refusal("invalid_request", f"The sandbox's image cannot read this {kind.op} request: {error}.") from None


def parse_document(kind: type[R], data: bytes) -> R:
    try:
        check_complexity(data, _DOCUMENT_PARTS)
        return decode(kind, json.loads(data.decode()))
    except ValueError as error:
        raise Malformed(str(error)) from None


def parse_object(data: bytes) -> Json:
    """The JSON in a message's frame. Raises the refusal that it carries, if any."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise WireError("expected a message")
    if "refusal" in value:
        code: RefusalCode = value["refusal"] if value["refusal"] in get_args(RefusalCode) else "invalid_request"
        text = text if isinstance(text := value.get("message"), str) else ""
        raise Refusal(code, text[:_REFUSAL_CHARACTERS].encode(errors="replace").decode())
    return value


@cache
def _reader(hint: Any) -> _Reader:
    origin, parts = get_origin(hint), get_args(hint)
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    if origin is Annotated:
        read = _reader(parts[0])
        for rule in parts[1:]:
            read = partial(_bounded if isinstance(rule, Between) else _lenient, read, rule)
        return read
    if origin in (Union, UnionType):
        return partial(_union, NoneType in parts, [_reader(part) for part in parts if part is not NoneType])
    if origin is Literal:
        return lambda value: _require(value in parts, value)
    if origin in _CONTAINERS:
        return partial(_CONTAINERS[origin], *map(_reader, parts))
    return partial(_message, hint, [(field, _reader(field.hint)) for field in hint.fields])


def _require(is_sound: bool, value: Any) -> Any:
    if not is_sound:
        raise Malformed("a value is of the wrong type, or out of range")
    return value


def _message(kind: type[Message], fields: list[tuple[Field, _Reader]], value: Any) -> Message:
    _require(isinstance(value, dict), value)
    values = {}
    for (name, json_name, _, default), read in fields:
        if (given := value.get(json_name, REQUIRED)) is not REQUIRED or default is REQUIRED:
            try:
                values[name] = read(given)  # A missing field fails as one of the wrong type does.
            except Malformed as error:
                raise Malformed(f"{json_name}: {error}") from None
    return kind(**values)


def _union(may_be_none: bool, readers: list[_Reader], value: Any) -> Any:
    if value is None and may_be_none:
        return None
    for read in readers[:-1]:
        try:
            return read(value)
        except Malformed:
            continue
    return readers[-1](value)


def _bounded(read: _Reader, rule: Between, value: Any) -> Any:
    size = len(value) if isinstance(value, (str, list)) else value
    return read(_require(not isinstance(size, (int, float)) or rule.least <= size <= rule.most, value))


def _lenient(read: _Reader, rule: IfMalformed, value: Any) -> Any:
    try:
        return read(value)
    except Malformed:
        return rule.value


def _text(value: Any) -> Any:
    return _require(isinstance(value, str) and (value.isascii() or not _SURROGATE.search(value)), value)


def _base64(value: Any) -> bytes:
    try:
        return binascii.a2b_base64(_text(value))
    except ValueError:
        raise Malformed("a value is not base64") from None


def _list(read: _Reader, value: Any) -> list[Any]:
    return list(map(read, _require(isinstance(value, list), value)))


def _dict(read_key: _Reader, read: _Reader, value: Any) -> dict[Any, Any]:
    return {read_key(key): read(item) for key, item in _require(isinstance(value, dict), value).items()}


def _tuple(*arguments: Any) -> tuple[Any, ...]:
    *readers, value = arguments
    _require(isinstance(value, list) and len(value) == len(readers), value)
    return tuple(read(item) for read, item in zip(readers, value, strict=True))


_SIMPLE: dict[Any, _Reader] = {
    Any: lambda value: _require(value is not REQUIRED, value),
    bool: lambda value: _require(isinstance(value, bool), value),
    int: lambda value: _require(isinstance(value, int) and abs(value) < 2**63, value),
    float: lambda value: _require(isinstance(value, (int, float)) and abs(value) < 2**63, value),
    str: _text,
    bytes: _base64,
}
_CONTAINERS: dict[Any, Callable[..., Any]] = {list: _list, dict: _dict, tuple: _tuple}
