"""Standard input that is fed to a cell while it runs. Its worker is already running, so the pipe needs a name."""

from __future__ import annotations

import os
from contextlib import suppress

from sandlot_guest.processes.pipes import WriteEnd


class CellInput:
    def __init__(self) -> None:
        self.path = f"/tmp/.sandlot-stdin-{os.urandom(16).hex()}"
        os.mkfifo(self.path, 0o644)
        # This keeps what is written before the worker opens it.
        self._reader = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        self.pipe = WriteEnd(os.open(self.path, os.O_WRONLY | os.O_NONBLOCK))

    def close(self) -> None:
        self.pipe.close()
        os.close(self._reader)
        with suppress(OSError):
            os.unlink(self.path)
