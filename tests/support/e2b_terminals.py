"""Type on a terminal of E2B's SDK, and read what it shows."""


class Screen:
    def __init__(self, box, handle) -> None:
        self.handle = handle
        self._box = box
        self._events = iter(handle)

    def type(self, keys: str, expected: str) -> None:
        self._box.pty.send_stdin(self.handle.pid, keys.encode())
        shown = b""
        for _, _, data in self._events:
            if expected.encode() in (shown := shown + data):
                return
        raise AssertionError(f"The terminal ended without {expected!r}: {shown!r}")
