"""Write the `result` variable as strict JSON, or say which part of it is not."""

from __future__ import annotations

import json
import math

from sandlot_protocol.json_limits import TooComplex, check_complexity

MAX_RESULT_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100


class NotJSON(Exception):
    pass


def dump_result(value: object) -> bytes:
    try:
        data = json.dumps(_plain(value, ()), ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError, RuntimeError) as error:
        raise NotJSON(f"result is not JSON: {error}") from None
    if len(data) > MAX_RESULT_BYTES:
        raise NotJSON(f"result is {len(data):,} bytes of JSON and the limit is 16 MiB. Write it to a file instead.")
    return data


def dump_if_possible(value: object) -> bytes:
    """Null for a value that is not JSON, or that the gateway would not read."""
    try:
        check_complexity(data := dump_result(value))
    except (NotJSON, TooComplex):
        return b"null"
    return data


def _plain(value: object, path: tuple[object, ...]) -> object:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise NotJSON(f"{_name(path)} is {value}, which JSON cannot hold.")
        return value
    if len(path) >= MAX_DEPTH:
        raise NotJSON(f"{_name(path[:3])} holds itself, or is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, dict):
        return {key: _plain(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item, (*path, index)) for index, item in enumerate(value)]
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return _plain(value.tolist(), path)
    raise NotJSON(f"{_name(path)} is of type {type(value).__name__}, which is not JSON.")


def _name(path: tuple[object, ...]) -> str:
    return "result" + "".join(f"[{step!r}]" for step in path)
