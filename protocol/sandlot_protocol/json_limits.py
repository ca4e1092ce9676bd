"""Check untrusted JSON before it is parsed. A limit on its size is not enough: `{},` takes seventy bytes of memory."""

from array import array
from collections.abc import Iterator
from itertools import accumulate

MAX_PARTS = 1_000_000
# Parsing holds up every other request, and this many values take it about a tenth of a second.
MAX_VALUES = 500_000
# Deeper than an honest guest's values, and shallow enough for pydantic to read them inside any of our replies.
MAX_DEPTH = 128
# Python's own limit, past which a client or a guest could not read the number.
_MAX_DIGITS = 4300
# A long number costs as much as many short ones.
_DIGITS_PER_VALUE = 20
_SLICE_BYTES = 64 * 1024
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


class TooComplex(ValueError):
    pass


def check_complexity(
    data: bytes | bytearray, max_parts: int = MAX_PARTS, max_depth: int = MAX_DEPTH, max_values: float = MAX_VALUES
) -> None:
    """Raise `TooComplex` if it has too many values, or arrays and objects, or nests them too deeply."""
    if len(data) <= min(_MAX_DIGITS, max_values) and data.count(b"[") + data.count(b"{") <= max_depth:
        return
    parts = values = depth = 0
    earlier = b""
    for text in _outside_strings(data):
        steps, zeros = text.translate(_STEPS, _NOT_BRACKETS), text.translate(_AS_ZEROS)
        opened = steps.count(1)
        if (parts := parts + opened) > max_parts:
            raise TooComplex(f"it has more than {max_parts:,} arrays and objects")
        if (values := values + max(opened + text.count(b","), zeros.count(b"0") // _DIGITS_PER_VALUE)) > max_values:
            raise TooComplex(f"it has more than {max_values:,} values")
        if b"0" * (_MAX_DIGITS + 1) in (earlier := earlier[-_MAX_DIGITS:] + zeros):
            raise TooComplex(f"it has a number of more than {_MAX_DIGITS:,} digits")
        if max(accumulate(array("b", steps), initial=depth)) > max_depth:
            raise TooComplex(f"it is nested more than {max_depth} deep")
        if (depth := depth + 2 * opened - len(steps)) < 0:
            return  # A parser gives up here.


def _outside_strings(data: bytes | bytearray) -> Iterator[bytes]:
    """A slice at a time, so that a thread which does this lets others run."""
    in_string, escape = 0, b""
    for start in range(0, len(data), _SLICE_BYTES):
        text = (escape + data[start : start + _SLICE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" * text.endswith(b"\\")
        pieces = text.split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2
