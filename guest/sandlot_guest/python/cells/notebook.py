"""What a cell does differently when its caller stands in for a notebook's kernel. See `NotebookCell`."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sandlot_guest.python.error_report import describe
from sandlot_guest.python.result_json import NotJSON, dump_result
from sandlot_protocol.constants import MAIN_RESULT_TYPE, TABLE_TYPE
from sandlot_protocol.messages.reports import PythonError

# A caller refuses all of a cell's outputs if they have too many parts.
_MAX_VALUES = 50_000
_MAX_JSON_BYTES = 4 * 1024 * 1024
_MAX_MESSAGE_BYTES = 12 * 1024 * 1024

is_on = False
_has_entered = False


@contextmanager
def cell(options: dict[str, Any] | None) -> Iterator[None]:
    global is_on, _has_entered
    is_on, env = bool(options), options["env"] if options else {}
    if options and not _has_entered:
        os.chdir(options["home"])
        _has_entered = True
    earlier = {name: os.environ.get(name) for name in env}
    os.environ.update(env)
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def error_of(ending: BaseException) -> PythonError | None:
    """For a notebook, an exit is an error too, and the message is whole: agents return their answers in one."""
    if not is_on:
        return None if isinstance(ending, SystemExit) else describe(ending)
    error = describe(ending)
    with suppress(Exception):
        whole = str(ending).encode(errors="backslashreplace").decode()
        if len(json.dumps(whole)) <= _MAX_MESSAGE_BYTES:
            error.message = whole
    return error


def as_main_result(value: object, bundle: dict[str, Any]) -> dict[str, Any]:
    """The bundle for a cell's last expression."""
    if not (is_on and bundle):
        return bundle
    added: dict[str, Any] = {MAIN_RESULT_TYPE: True}
    with suppress(Exception):  # The value may be of any subclass, and its text is enough.
        if isinstance(value, (dict, list)) and len(value) <= _MAX_VALUES:
            added["application/json"] = _small_json(value)
        elif columns := _columns(value):
            added[TABLE_TYPE] = _small_json(columns)
    return {**added, **bundle}


def _columns(value: Any) -> dict[str, list[object]] | None:
    frame_class = getattr(sys.modules.get("pandas"), "DataFrame", None)
    if not (frame_class and isinstance(value, frame_class) and value.size <= _MAX_VALUES):
        return None
    return {str(name): [_plain(item) for item in column.tolist()] for name, column in value.items()}


def _plain(item: Any) -> object:
    pandas = sys.modules["pandas"]
    if item is pandas.NA or item is pandas.NaT or (isinstance(item, float) and not math.isfinite(item)):
        return None
    if item is None or isinstance(item, (str, int, float, list, dict)):
        return item
    return item.isoformat() if hasattr(item, "isoformat") else str(item)


def _small_json(value: object) -> object:
    data = dump_result(value)
    if len(data) > _MAX_JSON_BYTES or sum(map(data.count, (b",", b"[", b"{"))) > _MAX_VALUES:
        raise NotJSON
    return json.loads(data)
