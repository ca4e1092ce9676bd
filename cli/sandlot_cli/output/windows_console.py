"""Make a Windows console speak as a sandbox's programs do: in UTF-8, with escape sequences."""

import atexit
import sys
from contextlib import ExitStack

_VIRTUAL_TERMINAL_INPUT = 0x200
_PROCESSED_OUTPUT, _VIRTUAL_TERMINAL_OUTPUT, _NO_AUTO_RETURN = 0x1, 0x4, 0x8
_STDIN, _STDOUT = -10, -11
_UTF8 = 65001

_changes = ExitStack()
# The console is the calling shell's too, and outlasts this process.
restore = _changes.close
atexit.register(restore)


def prepare(*, raw: bool) -> None:
    """With `raw`, each key is read at once and is not echoed. Streams that are not a console are left alone."""
    if sys.platform == "win32":
        import ctypes
        from ctypes import wintypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.GetStdHandle.restype = wintypes.HANDLE

        def set_mode(stream: int, mode: int, *, add: bool) -> None:
            handle, before = wintypes.HANDLE(kernel.GetStdHandle(stream)), wintypes.DWORD()
            if kernel.GetConsoleMode(handle, ctypes.byref(before)):
                _changes.callback(kernel.SetConsoleMode, handle, before)
                kernel.SetConsoleMode(handle, before.value | mode if add else mode)

        _changes.callback(kernel.SetConsoleCP, kernel.GetConsoleCP())
        _changes.callback(kernel.SetConsoleOutputCP, kernel.GetConsoleOutputCP())
        kernel.SetConsoleCP(_UTF8)
        kernel.SetConsoleOutputCP(_UTF8)
        set_mode(_STDOUT, _PROCESSED_OUTPUT | _VIRTUAL_TERMINAL_OUTPUT | (_NO_AUTO_RETURN if raw else 0), add=True)
        if raw:
            set_mode(_STDIN, _VIRTUAL_TERMINAL_INPUT, add=False)
