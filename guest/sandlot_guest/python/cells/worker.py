"""The process in which a session's cells run.

A report is three lines of JSON: what happened, the value of `result`, and the outputs.
"""

from __future__ import annotations

import base64
import importlib.util
import json
import os
import resource
import signal
import site
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sandlot_guest.python.cells import HEADER, notebook
from sandlot_guest.python.result_json import NotJSON, dump_result
from sandlot_guest.python.stdout_buffer import StdoutBuffer
from sandlot_protocol.messages.reports import Report

if TYPE_CHECKING:
    from sandlot_guest.python.cells.shell import Shell

_UNSET = object()


def main() -> None:
    _ignore_interrupts()
    signal.signal(signal.SIGHUP, lambda *_: None)  # See `process_tree.kill_all_except`.
    orders, reports = map(int, sys.argv[1:])
    os.set_inheritable(orders, False)
    os.set_inheritable(reports, False)
    shell, pid, buffer = _start_shell(), os.getpid(), StdoutBuffer()
    with open(orders, "rb") as inward, open(reports, "wb") as outward:
        outward.write(HEADER.pack(0, 0, 0, 0))
        outward.flush()
        for line in inward:
            cpu_before, _ = _usage()
            buffer.start()
            code, report = _run_order(shell, json.loads(line))
            buffer.stop()
            if os.getpid() != pid:  # A forked copy has reached the end of the cell too.
                os._exit(code)
            cpu_after, peak_bytes = _usage()
            outward.write(HEADER.pack(code, cpu_after - cpu_before, peak_bytes, len(report)) + report)
            outward.flush()


def _start_shell() -> Shell:
    home, *image_packages = os.environ.pop("SANDLOT_SESSION").split("\n")
    if site.ENABLE_USER_SITE and (user_packages := site.getusersitepackages()) not in sys.path:
        # Python leaves out a folder that is missing as it starts, and `%pip install` is about to fill this one.
        with suppress(OSError):
            os.makedirs(user_packages, exist_ok=True)
        places = [place for place, folder in enumerate(sys.path) if folder in image_packages]
        sys.path.insert(min(places, default=len(sys.path)), user_packages)
    # An environment need not have IPython of its own.
    sys.path += [folder for folder in image_packages if folder not in sys.path]
    if not importlib.util.find_spec("IPython"):
        sys.exit("Sessions need IPython, which this sandbox's image lacks. Install it with `pip install ipython`.")
    from sandlot_guest.python.cells.shell import Shell

    sys.argv = [""]
    shell = Shell.start()
    os.chdir(home)
    sys.path[0] = ""
    return shell


def _run_order(shell: Shell, order: dict[str, Any]) -> tuple[int, bytes]:
    value = b"null"
    ending: BaseException | None
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            earlier = shell.user_ns.get("result", _UNSET)
            _prepare(shell, order)
            with notebook.cell(order.get("notebook")):
                ending = shell.execute(order["source"])
            is_new = shell.assigned_result or shell.user_ns.get("result", _UNSET) is not earlier
            if order["wantResult"] and is_new and (ending is None or isinstance(ending, SystemExit)):
                with suppress(NotJSON):  # In a notebook, `result` is a common name for anything.
                    value = dump_result(shell.user_ns.get("result"))
        finally:
            _ignore_interrupts()
    except BaseException as interruption:
        ending = interruption
    code = _exit_code(ending)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # The code may have put anything there.
            stream.flush()
    error = None if ending is None else notebook.error_of(shell.trimmed(ending))
    outputs, truncated = shell.outputs.take(reserved=len(value) + len(json.dumps(error and error.message)))
    head = json.dumps(Report(finished=ending is None, error=error, truncated=truncated).to_json(), ensure_ascii=False)
    return code, b"\n".join([head.encode(), value, outputs])


def _prepare(shell: Shell, order: dict[str, Any]) -> None:
    if order["cwd"]:
        os.chdir(order["cwd"])
    os.environ.update(order["env"])
    shell.user_ns.update(order["input"])
    if "stdinPipe" in order:
        _open_stdin(order["stdinPipe"])
    elif order["stdin"] or sys.stdin is not sys.__stdin__:
        _replace_stdin(base64.b64decode(order["stdin"]))


def _open_stdin(path: str) -> None:
    # Its writer may have finished already, and a blocking open would wait for another.
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    os.dup2(reader, 0)
    os.close(reader)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115


def _replace_stdin(data: bytes) -> None:
    """At the descriptor, so that the cell's processes read it too."""
    with open(os.memfd_create("stdin"), "w+b") as file:
        file.write(data)
        file.flush()
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        os.dup2(file.fileno(), 0)
    sys.stdin = open(0, closefd=False) if data else sys.__stdin__  # noqa: SIM115


def _exit_code(ending: BaseException | None) -> int:
    if not isinstance(ending, SystemExit):
        return 0 if ending is None else 130 if isinstance(ending, KeyboardInterrupt) else 1
    if ending.code is None or isinstance(ending.code, int):
        return (ending.code or 0) % 256
    with suppress(Exception):
        print(ending.code, file=sys.stderr)
    return 1


def _ignore_interrupts() -> None:
    # Unlike SIG_IGN, a handler is not passed on to the processes that a background thread starts.
    signal.signal(signal.SIGINT, lambda *_: None)


def _usage() -> tuple[float, int]:
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(usage.ru_utime + usage.ru_stime for usage in both), both[0].ru_maxrss * 1024
