"""The rich values that a cell shows, kept within what a report can hold."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping

from sandlot_guest.python.result_json import MAX_RESULT_BYTES
from sandlot_protocol.constants import MAX_OUTPUTS


class Outputs:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._kept: list[bytes] = []
        self._size = 0
        self._truncated = False

    def add(self, bundle: Mapping[str, object]) -> None:
        try:
            plain = {kind: _as_text(value) for kind, value in bundle.items()}
            data = json.dumps(plain, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        except (TypeError, ValueError, RecursionError):
            data = b""
        if data and len(self._kept) < MAX_OUTPUTS and self._size + len(data) <= MAX_RESULT_BYTES:
            self._kept.append(data)
            self._size += len(data)
        else:
            self._truncated = True

    def take(self, reserved: int) -> tuple[bytes, bool]:
        """Their JSON, in the room that `result` has left, and whether any were left out."""
        while self._kept and self._size + reserved > MAX_RESULT_BYTES:
            self._size -= len(self._kept.pop())
            self._truncated = True
        taken = b"[%s]" % b",".join(self._kept), self._truncated
        self.clear()
        return taken


def _as_text(value: object) -> object:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
