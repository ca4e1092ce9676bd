"""The `server_log` fixture."""

import io
import logging
import sys
import threading

import pytest

from sandlot_cli.servers import logs


@pytest.fixture
def server_log(monkeypatch):
    """The servers' own logging, beside pytest's."""
    root = logging.getLogger()
    with monkeypatch.context() as patch:
        patch.setattr(root, "handlers", [])
        patch.setattr(root, "setLevel", lambda _: None)
        patch.setattr(logging, "captureWarnings", lambda _: None)
        for module, hook in ((sys, "excepthook"), (sys, "unraisablehook"), (threading, "excepthook")):
            patch.setattr(module, hook, getattr(module, hook))
        logs.log_to_stderr()
        (handler,) = root.handlers
    handler.setStream(written := io.StringIO())
    root.addHandler(handler)
    yield written.getvalue
    root.removeHandler(handler)
