"""What a Python worker is told to do: one line of JSON."""

from __future__ import annotations

import json
from typing import Any

Order = dict[str, Any]


def line(order: Order) -> bytes:
    """An order for a worker, with its `input` as it came."""
    if not isinstance(given := order.get("input"), memoryview):
        return json.dumps(order).encode() + b"\n"
    rest = json.dumps({name: value for name, value in order.items() if name != "input"}).encode()
    return b"".join([b'{"input":', given, b",", memoryview(rest)[1:], b"\n"])
