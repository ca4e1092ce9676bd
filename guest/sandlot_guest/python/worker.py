"""Run one piece of Python as `python` would, and report on it through a pipe apart from what it prints.

The order is a line of JSON. The report is two: what happened, then the value of `result`. An order that names a
`module` makes this a worker of that kind instead.
"""

from __future__ import annotations

import atexit
import importlib
import json
import linecache
import os
import sys
import types
from collections.abc import Mapping
from typing import Any

from sandlot_guest.python.error_report import describe
from sandlot_guest.python.result_json import NotJSON, dump_if_possible, dump_result
from sandlot_guest.python.stdout_buffer import StdoutBuffer
from sandlot_protocol.messages.reports import PythonError, Report


def main() -> None:
    orders, report = map(int, sys.argv[1:])
    os.set_inheritable(report, False)
    raise SystemExit(work(orders, report)[0])


def work(orders: int, report: int) -> tuple[object, dict[str, Any]]:
    """Return what the process is to exit with, and the code's globals."""
    buffer = StdoutBuffer()
    with open(orders, "rb", closefd=False) as pipe:
        order = json.loads(pipe.readline() or b"null")
    if not order:
        os._exit(0)
    _set_env(order["env"])
    if "module" in order:
        sys.argv[1:] = str(orders), str(report)
        raise SystemExit(importlib.import_module(order["module"]).main())
    os.close(orders)
    variables = _become_main(order)
    buffer.start()
    atexit.register(buffer.stop)
    return _run_order(order, variables, report), variables


def warm_up() -> None:
    """Do what every call does, so that what is built or copied at first use is there before the call."""
    order = json.loads(json.dumps({"env": dict(os.environ), "input": {"number": 1}}).encode())
    _set_env(order["env"])
    with open(os.devnull, "w") as nowhere:
        variables = vars(types.ModuleType("__main__")) | order["input"] | {"nowhere": nowhere}
        _execute("result = [number * 2]\nprint(number, file=nowhere)", "<warm-up>", variables)
    _report(True, None, dump_result(variables["result"]))
    del linecache.cache["<warm-up>"]


def _run_order(order: dict[str, Any], variables: dict[str, Any], report: int) -> object:
    pid = os.getpid()
    ending = _execute(order["source"], order["filename"], variables)
    error = None
    status: object = 0
    if isinstance(ending, SystemExit):
        status = ending.code
    elif ending:
        error = _show(ending)
        status = 130 if isinstance(ending, KeyboardInterrupt) else 1
    if os.getpid() != pid:  # A forked copy has reached the end too.
        return status
    value = b"null"
    if order["wantResult"] and not error and order.get("strictResult") is False:
        value = dump_if_possible(variables.get("result"))
    elif order["wantResult"] and not error:
        try:
            value = dump_result(variables.get("result"))
        except NotJSON as problem:
            error, status = PythonError(type="ResultNotJSON", message=describe(problem).message), status or 1
    try:
        with open(report, "wb") as pipe:
            pipe.write(_report(ending is None, error, value))
    except OSError:
        pass  # The code closed every descriptor. Its exit status still counts.
    return status


def _report(finished: bool, error: PythonError | None, value: bytes) -> bytes:
    return b"%b\n%b\n" % (json.dumps(Report(finished=finished, error=error).to_json()).encode(), value)


def _set_env(env: Mapping[str, str]) -> None:
    before = dict(os.environ)
    for name in before.keys() - env.keys():
        del os.environ[name]
    os.environ.update(env.items() - before.items())


def _become_main(order: dict[str, Any]) -> dict[str, Any]:
    os.chdir(order["cwd"])
    sys.path[0] = ""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    is_file = not order["filename"].startswith("<")
    if is_file:
        module.__file__ = order["filename"]
    program = order["filename"] if is_file else "-" if order["filename"] == "<stdin>" else "-c"
    sys.argv = [program, *order["args"]]
    vars(module).update(order["input"], __builtins__=sys.modules["builtins"])
    return vars(module)


def _execute(source: str, filename: str, variables: dict[str, Any]) -> BaseException | None:
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    linecache.cache[filename] = (len(source), None, [line + "\n" for line in source.split("\n")], filename)
    try:
        exec(compile(source, filename, "exec", dont_inherit=True), variables)
    except BaseException as error:
        return error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
    return None


def _show(error: BaseException) -> PythonError:
    described = describe(error)
    try:
        if sys.excepthook is sys.__excepthook__:
            sys.stderr.write(described.traceback)  # The built-in hook shows source only from files on disk.
        else:
            sys.excepthook(type(error), error, error.__traceback__)
    except Exception:
        pass  # The code broke its own stderr or hook; the report still has the traceback.
    return described
