"""End a forked worker as Python would, but without taking apart the modules that it inherited.

That would copy every page that it shares with its parent, which takes longer than most calls do.
"""

from __future__ import annotations

import _thread
import atexit
import gc
import io
import os
import sys
import types
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NoReturn

_DEFINITIONS = (types.ModuleType, types.FunctionType, type)
_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_KEPT = ("__builtins__", "__name__")
_FLUSH_FAILED = 120  # As CPython has it.


def _find_fflush() -> Callable[[None], object] | None:
    try:
        import ctypes
    except ImportError:
        return None
    return ctypes.CDLL(None).fflush


_fflush = _find_fflush()


def leave(status: object, variables: dict[str, Any], inherited: Collection[str]) -> NoReturn:
    """`variables` are the code's globals, and `inherited` names the modules that were there before it ran."""
    # Only the interpreter can wait for threads and stop them, and it has its own ways with an unusual status.
    if _thread._count() or not _fflush or not (status is None or (type(status) is int and 0 <= status < 256)):
        raise SystemExit(status)
    atexit._run_exitfuncs()
    streams_flushed = _flush_streams()
    # Latest first, and before any module or class goes, so that a `__del__` finds what it uses.
    for name in reversed([name for name, value in variables.items() if not issubclass(type(value), _DEFINITIONS)]):
        if name not in _KEPT:
            variables.pop(name, None)
    _flush_files()
    gc.collect()
    variables.clear()
    if added := [name for name in sys.modules if name not in inherited]:
        for name in added:
            del sys.modules[name]
        _flush_files()
    gc.collect()
    _flush_streams()
    _fflush(None)
    os._exit((status or 0) if streams_flushed else _FLUSH_FAILED)


def _flush_files() -> None:
    """The collector may close a file beneath its buffer, and it leaves alone those that inherited modules hold."""
    for file in [found for found in gc.get_objects() if type(found) in _WRITERS]:
        with suppress(Exception):
            file.flush()


def _flush_streams() -> bool:
    try:
        for stream in (sys.stdout, sys.stderr):
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
    except Exception:
        return False
    return True
