"""Logging for the commands that are servers."""

import json
import logging
import sys
import threading
from logging.handlers import RotatingFileHandler
from pathlib import Path
from types import TracebackType

from sandlot_core import audit

_AUDIT_FILE_BYTES = 16 * 1024 * 1024
_log = logging.getLogger(__name__)


class _JsonFormatter(logging.Formatter):
    """A message or a traceback may quote a sandbox, so all but printable ASCII is escaped."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": audit.log_time(record.created),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if request_id := audit.request_id.get():
            entry["requestId"] = request_id
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    # No line shows these, and each request has a line in the audit log.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    for chatty in ("kopf.objects", "kopf.activities", "aiohttp.access", "uvicorn.error", "httpx"):
        logging.getLogger(chatty).setLevel(logging.WARNING)
    # Python would print each of these as plain text.
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda death: _log.error("A thread died", exc_info=death.exc_value)
    sys.unraisablehook = lambda ignored: _log.warning("An error could not be raised", exc_info=ignored.exc_value)


def _uncaught(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    _log.critical("The server failed", exc_info=(kind, error, traceback))


def audit_to_stdout() -> None:
    _audit_to(logging.StreamHandler(sys.stdout))


def audit_to_file(path: Path) -> None:
    _audit_to(RotatingFileHandler(path, maxBytes=_AUDIT_FILE_BYTES, backupCount=3))


def _audit_to(handler: logging.Handler) -> None:
    log = logging.getLogger(audit.LOGGER)
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [handler], False
