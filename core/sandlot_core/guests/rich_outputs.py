"""Check the rich values that a cell is said to have shown."""

import re
from typing import Any

import pydantic_core

from sandlot_protocol.constants import MAX_OUTPUTS
from sandlot_protocol.json_limits import check_complexity

_MAX_TYPES = 32
_MIME_TYPE = re.compile(r"[a-z]{1,32}/[A-Za-z0-9.+_-]{1,127}")
_BASE64 = re.compile(r"[A-Za-z0-9+/\n]*={0,2}\n?")


def read_outputs(data: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The well-formed ones, and whether anything was left out."""
    try:
        check_complexity(data)
        claimed = pydantic_core.from_json(data or b"[]", allow_inf_nan=False)
    except ValueError:
        return [], True
    if not isinstance(claimed, list):
        return [], True
    bundles = [bundle for bundle in claimed[:MAX_OUTPUTS] if isinstance(bundle, dict) and len(bundle) <= _MAX_TYPES]
    checked = [{kind: value for kind, value in bundle.items() if _fits(kind, value)} for bundle in bundles]
    return [bundle for bundle in checked if bundle], checked != claimed


def _fits(kind: str, value: object) -> bool:
    if not _MIME_TYPE.fullmatch(kind):
        return False
    if kind == "application/json" or (kind.startswith("application/") and kind.endswith("+json")):
        return True
    is_binary = kind == "application/pdf" or (kind.startswith("image/") and kind != "image/svg+xml")
    return isinstance(value, str) and (not is_binary or bool(_BASE64.fullmatch(value)))
