"""Pass large JSON on without holding up other requests.

A run's `input` and `result` mean nothing to us, so large ones stay the text that they came as. A thread alone would
not help: a parser keeps Python's lock until it is done.
"""

import asyncio
import codecs
import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec

from sandlot_protocol.json_limits import MAX_DEPTH, TooComplex, check_complexity

T = TypeVar("T")

LARGE_BYTES = 256 * 1024
_MAX_MEMBERS = 100_000
_FEW = 32
# With one, short work would queue behind long. With many, the event loop would seldom get the lock.
_workers = ThreadPoolExecutor(4, "large-json")

Unparsed = msgspec.Raw
"""A value that is still JSON text. It can be anywhere in what `encode` is given."""


async def off_loop(size: float, work: Callable[[], T]) -> T:
    """In a thread if it has many bytes to get through. It must take them a slice at a time."""
    return await asyncio.get_running_loop().run_in_executor(_workers, work) if size > LARGE_BYTES else work()


def unparsed(data: bytes, max_depth: int = MAX_DEPTH) -> Unparsed:
    """Raises `ValueError` unless it is JSON within the limits. It is put on one line."""
    check_complexity(data, max_depth=max_depth, max_values=math.inf)
    for _ in codecs.iterdecode(_slices(data), "utf-8"):
        pass  # msgspec checks all else about what it skips.
    _decode(data, Unparsed)
    return Unparsed(data.replace(b"\n", b" ").replace(b"\r", b" "))


class _Name:
    """A key of a type that msgspec does not know, so that it asks us to make each one."""

    def __init__(self, text: str) -> None:
        self.text = text


def members(value: Unparsed | bytes) -> dict[str, Unparsed]:
    """Raises `ValueError` unless it is an object."""
    count = itertools.count(1)

    def name(_: type, text: str) -> _Name:
        if next(count) > _MAX_MEMBERS:
            raise OverflowError  # msgspec would wrap a ValueError.
        return _Name(text)

    try:
        return {key.text: member for key, member in _decode(value, dict[_Name, Unparsed], name).items()}
    except OverflowError:
        raise TooComplex(f"it has an object of more than {_MAX_MEMBERS:,} names") from None


def encode(value: object) -> bytes:
    return b"".join(_pieces(value))


async def encode_off_loop(value: object) -> bytes:
    """For a reply of unknown size."""
    return await off_loop(math.inf, lambda: encode(value))


def _pieces(value: object, levels: int = 4) -> Iterator[bytes]:
    """Long texts near the top are escaped a slice at a time, since that can make them six times as long."""
    if isinstance(value, str) and len(value) > LARGE_BYTES:
        yield b'"'
        yield from (msgspec.json.encode(text)[1:-1] for text in _slices(value))
        yield b'"'
    elif isinstance(value, dict) and levels and 0 < len(value) <= _FEW:
        for place, (name, member) in enumerate(value.items()):
            yield (b"," if place else b"{") + msgspec.json.encode(name) + b":"
            yield from _pieces(member, levels - 1)
        yield b"}"
    elif isinstance(value, list) and levels and 0 < len(value) <= _FEW:
        for place, item in enumerate(value):
            yield b"," if place else b"["
            yield from _pieces(item, levels - 1)
        yield b"]"
    else:
        yield msgspec.json.encode(value)


def _slices(data: Any) -> Iterator[Any]:
    return (data[start : start + LARGE_BYTES] for start in range(0, len(data), LARGE_BYTES))


def _decode(data: Unparsed | bytes, kind: type[T], hook: Callable[[type, Any], Any] | None = None) -> T:
    try:
        return msgspec.json.decode(data, type=kind, dec_hook=hook)
    except msgspec.DecodeError as error:
        raise ValueError(str(error).removeprefix("JSON is malformed: ")) from None
