"""IPython with no terminal: values go to the cell's outputs, and tracebacks are Python's own."""

# mypy: allow-untyped-calls

from __future__ import annotations

import ast
import asyncio
import os
import subprocess
import sys
import tempfile
import tokenize
import warnings
from collections.abc import Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import IPython
from IPython.core.async_helpers import get_asyncio_loop
from IPython.core.compilerop import CachingCompiler
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from sandlot_guest.image import programs
from sandlot_guest.python.cells import figures, notebook
from sandlot_guest.python.cells.outputs import Outputs
from sandlot_guest.python.error_report import describe

_MACHINERY = (os.path.dirname(IPython.__file__), os.path.dirname(__file__))
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)
_outputs = Outputs()


class _LastValue(DisplayHook):
    def compute_format_data(self, result: object) -> Any:
        bundle, metadata = ({}, {}) if figures.was_shown(result) else super().compute_format_data(result)
        return notebook.as_main_result(result, bundle), metadata

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        _outputs.add(format_dict)

    def write_output_prompt(self) -> None:
        pass

    def log_output(self, format_dict: Any) -> None:
        pass


class _Publisher(DisplayPublisher):
    def publish(self, data: Any, *_: Any, **__: Any) -> None:
        _outputs.add(data)

    def clear_output(self, wait: bool = False) -> None:
        _outputs.clear()


class _Compiler(CachingCompiler):
    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return f"<cell {number}>"


class Shell(InteractiveShell):
    outputs = _outputs
    assigned_result = False  # Whether the last cell has a statement that sets `result`.

    @classmethod
    def start(cls) -> Shell:
        config = Config({"HistoryManager": {"enabled": False}})
        parts = {"displayhook_class": _LastValue, "display_pub_class": _Publisher, "compiler_class": _Compiler}
        folder = os.path.join(tempfile.gettempdir(), ".ipython")
        os.makedirs(folder, exist_ok=True)
        colors = "nocolor" if IPython.version_info[0] >= 9 else "NoColor"
        shell: Any = cls.instance(config=config, ipython_dir=folder, colors=colors, xmode="Minimal", **parts)
        shell.loop_runner = _run_awaiting
        shell.displayhook.do_full_cache = False  # `Out` would keep every value that a cell ever showed.
        shell.display_formatter.formatters["image/png"].for_type_by_name("matplotlib.figure", "Figure", figures.to_png)
        figures.install()
        warnings.filterwarnings("ignore", "To exit: use")
        return shell  # type: ignore[no-any-return]

    def execute(self, source: str) -> BaseException | None:
        """Run a cell, and return what it raised."""
        self.assigned_result = False
        figures.start_cell()
        outcome = self.run_cell(source, store_history=True)
        ending: BaseException | None = outcome.error_before_exec
        ending = outcome.error_in_exec if ending is None else ending
        if isinstance(ending, KeyboardInterrupt):
            figures.close_all()  # Drawing could outlast the time that an interrupted cell is given.
        else:
            figures.show()
        return ending

    @staticmethod
    def trimmed(error: BaseException) -> BaseException:
        """Without the frames that lead to the cell."""
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_MACHINERY):
            frames = frames.tb_next
        # IPython tokenizes a cell before it compiles it.
        in_tokenizer = isinstance(error, SyntaxError) and frames and frames.tb_frame.f_globals is vars(tokenize)
        return error.with_traceback(None if in_tokenizer else frames)

    def transform_ast(self, node: Any) -> Any:
        self.assigned_result |= _sets_result(node)
        return super().transform_ast(node)

    def showtraceback(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        error = (exc_tuple or sys.exc_info())[1]
        if error is not None and not notebook.is_on and not isinstance(error, (SystemExit, asyncio.CancelledError)):
            sys.stderr.write(describe(self.trimmed(error)).traceback)

    def showsyntaxerror(self, *_: Any, **__: Any) -> None:
        if error := sys.exc_info()[1]:
            self.showtraceback((type(error), error.with_traceback(None), None))

    def showindentationerror(self) -> None:
        self.showsyntaxerror()

    def system(self, cmd: str) -> None:
        """`!command`, with no terminal to merge its streams and colour them."""
        self.user_ns["_exit_code"] = subprocess.call([*programs.shell(), "-c", self.var_expand(cmd, depth=1)])

    def ask_exit(self) -> None:
        raise SystemExit

    def enable_matplotlib(self, gui: Any = None) -> tuple[None, str]:
        return None, "inline"

    def init_virtualenv(self) -> None:
        pass

    def _tee(self, channel: str) -> AbstractContextManager[None]:  # type: ignore[override]
        """IPython would keep all that was ever printed."""
        return nullcontext()


def _sets_result(tree: ast.AST) -> bool:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name) and node.id == "result" and isinstance(node.ctx, ast.Store):
            return True
        if not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)
    return False


def _run_awaiting(cell: Coroutine[Any, Any, Any]) -> Any:
    loop = get_asyncio_loop()
    task = loop.create_task(cell)
    try:
        return loop.run_until_complete(task)
    except KeyboardInterrupt:
        # Left pending, the cell would go on during the next one that awaits.
        if task.cancel():
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        raise
