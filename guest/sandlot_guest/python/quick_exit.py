"""End a forked worker as Python would, but without taking apart the modules that it inherited.

That would copy every page that it shares with its parent, which takes longer than most calls do.
"""

from __future__ import annotations

import _thread
import atexit
import gc
import io
import os
import resource
import struct
import sys
import time
import types
from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any, NoReturn

EXIT_REPORT = struct.Struct("BQI")  # The exit code, microseconds of CPU time, and peak kilobytes.
_DEFINITIONS = (types.ModuleType, types.FunctionType, type)
_WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_KEPT = ("__builtins__", "__name__")
_REPLY_SECONDS = 0.004  # Freeing its memory takes a core, which the run's reply needs first.
_FLUSH_FAILED = 120  # As CPython has it.


def _find_fflush() -> Callable[[None], object] | None:
    try:
        import ctypes
    except ImportError:
        return None
    return ctypes.CDLL(None).fflush


_fflush = _find_fflush()


class QuickExit:
    """Made in a new worker, before any code runs. `inherited` names the modules that it has by then."""

    def __init__(self, inherited: Set[str], exit_pipe: int) -> None:
        self._inherited = inherited
        self._exit_pipe = exit_pipe
        self._pid = os.getpid()
        self._descriptors = _count_descriptors() - 2  # The pipes for its order and its report will be closed.

    def warm_up(self) -> None:
        self._clean_up({"number": 1})
        _exit_report(0)

    def leave(self, status: Any, variables: dict[str, Any]) -> NoReturn:
        # Only the interpreter can wait for threads and stop them, and it has its own ways with an unusual status.
        if _thread._count() or not _fflush or not (status is None or (type(status) is int and 0 <= status < 256)):
            raise SystemExit(status)
        atexit._run_exitfuncs()
        code = (status or 0) if self._clean_up(variables) else _FLUSH_FAILED
        # A descriptor that is still open may hold a port or a lock, which the next call must find free.
        with suppress(OSError):
            if os.getpid() == self._pid and _count_descriptors() == self._descriptors:
                os.write(self._exit_pipe, _exit_report(code))
                time.sleep(_REPLY_SECONDS)
        os._exit(code)

    def _clean_up(self, variables: dict[str, Any]) -> bool:
        """Return whether the standard streams took all that was written to them."""
        is_flushed = _flush_streams()
        # Objects with a `__del__` go first, and modules and classes last, so that it finds what it uses.
        _drop(variables, lambda kind: hasattr(kind, "__del__"))
        _drop(variables, lambda kind: not issubclass(kind, _DEFINITIONS))
        _collect()
        variables.clear()
        for name in sys.modules.keys() - self._inherited:
            del sys.modules[name]
        _collect()
        _flush_streams()
        if _fflush:
            _fflush(None)
        return is_flushed


def _drop(variables: dict[str, Any], is_chosen: Callable[[type], bool]) -> None:
    for name in reversed([name for name, value in variables.items() if is_chosen(type(value)) and name not in _KEPT]):
        variables.pop(name, None)


def _count_descriptors() -> int:
    return len(os.listdir("/proc/self/fd"))


def _exit_report(code: int) -> bytes:
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in both)
    return EXIT_REPORT.pack(code, round(seconds * 1e6), max(usage.ru_maxrss for usage in both))


def _collect() -> None:
    # The collector may close a file beneath its buffer, and it leaves alone those that inherited modules hold.
    for file in [found for found in gc.get_objects() if type(found) in _WRITERS]:
        with suppress(Exception):
            file.flush()
    gc.collect()


def _flush_streams() -> bool:
    try:
        for stream in (sys.stdout, sys.stderr):
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
    except Exception:
        return False
    return True
