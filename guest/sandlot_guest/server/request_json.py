"""Read a request within the sandbox's memory. The guest's own use is what its watchdog cannot stop.

Parsed, a run's `input` can take twenty times the room of its text, so only the worker parses it. The caller puts it on
a line of its own, which leaves the request ordinary JSON.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from sandlot_protocol.decoding import decode_request
from sandlot_protocol.errors import Refusal, WireError
from sandlot_protocol.framing import CHUNK_BYTES, Channel, Frame
from sandlot_protocol.messages.base import Request

_MAX_BYTES = 256 * 1024 * 1024
# How many copies of a part may be made on its way to a process. One wide character makes a whole string wide.
_INPUT_COPIES, _ASCII_COPIES, _WIDE_COPIES = 2, 4, 10


async def receive(channel: Channel, room: Callable[[], int]) -> tuple[Request[Any], bool]:
    """The request, and whether another may follow it.

    `room` gives the bytes that are left of the memory limit. A small request is always taken.
    """
    kind, length = await channel.receive_header(_MAX_BYTES)
    if kind is not Frame.MESSAGE:
        raise WireError("expected a message")
    if is_large := length > CHUNK_BYTES:
        _require(length, _INPUT_COPIES * length, room())
    text = await channel.receive_payload(length)
    start, end = text.find(b"\n"), text.rfind(b"\n")
    rest = text[:start] + b"NaN" + text[end:] if start < end else text
    if is_large:
        copies = _ASCII_COPIES if rest.isascii() else _WIDE_COPIES
        _require(length, copies * len(rest) + _INPUT_COPIES * (end - start), room() + length)
    try:
        request = json.loads(
            rest, parse_constant=(lambda _: memoryview(text)[start + 1 : end]) if start < end else None
        )
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise WireError("expected a message")
    return decode_request(request), bool(request.get("keepAlive"))


def _require(length: int, needed: int, room: int) -> None:
    if needed > room:
        sizes = f"This request of {_mib(length)} takes {_mib(needed)} of memory, and the sandbox has {_mib(room)} free."
        raise Refusal("too_large", f"{sizes} Send large input as a file, or give the sandbox more memory.")


def _mib(size: int) -> str:
    return f"{max(size, 0) / 2**20:.1f} MiB"
