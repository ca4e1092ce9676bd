"""An exception as a worker reports it."""

from __future__ import annotations

import traceback

from sandlot_protocol.messages.reports import PythonError

_MAX_TEXT = 64 * 1024


def describe(error: BaseException) -> PythonError:
    text = "".join(traceback.format_exception(error))
    return PythonError(type=_text(type(error).__name__), message=_text(error), traceback=_text(text))


def _text(value: object) -> str:
    try:
        text = str(value)
    except Exception:
        text = f"<unprintable {type(value).__name__}>"
    if len(text) > _MAX_TEXT:
        text = f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
