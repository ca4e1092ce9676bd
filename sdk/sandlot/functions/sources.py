"""Find the source of a function or a class, in a file or a notebook's cell."""

import __future__

import ast
import functools
import linecache
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sandlot_protocol.functions.fragments import Fragment
from sandlot_protocol.values.packet import Unencodable

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Source:
    file: str
    lines: tuple[str, ...]
    node: Any

    def fragment(self, node: Any = None) -> Fragment:
        """Just the definition's own text, so that the rest of the file never leaves this machine."""
        node = node or self.node
        kind = "class" if isinstance(node, ast.ClassDef) else "function" if isinstance(node, FunctionNode) else ""
        first = _first_line(node) if kind == "class" else node.lineno
        while kind == "class" and node.decorator_list and not self.lines[first - 1].lstrip().startswith("@"):
            first -= 1
        lines = [line.rstrip("\r\n").encode() for line in self.lines[first - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        if not kind:
            lines[0] = b" " * node.col_offset + lines[0][node.col_offset :]
        return Fragment(
            file=self.file,
            line=first,
            column=node.col_offset,
            text=b"\n".join(lines).decode(),
            kind=kind or "expression",
            lazy_annotations=sys.version_info >= (3, 14) or _has_lazy_annotations(self.lines),
            dropped_decorators=[
                decorator.lineno
                for inner in ast.walk(node)
                for decorator in getattr(inner, "decorator_list", ())
                if is_sandboxed(decorator)
            ],
        )


def is_sandboxed(decorator: ast.expr) -> bool:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator).endswith("sandboxed")


def of_function(function: types.FunctionType) -> Source:
    code = function.__code__
    lines = tuple(linecache.getlines(code.co_filename, function.__globals__))
    if not lines:
        raise Unencodable(f"is the function {code.co_name}, which has no source. Define it in a file or a notebook")
    found = _functions(lines).get((code.co_name, code.co_firstlineno), [])
    if len(found) > 1:
        found = [node for node in found if _contains_code(node.body, code)] if code.co_name == "<lambda>" else found
    if not found:
        raise Unencodable(f"is the function {code.co_name}, whose source has changed since {code.co_filename} was run")
    return Source(code.co_filename, lines, max(found, key=lambda node: node.col_offset))


def of_class(cls: type) -> Source | None:
    codes = [method.__code__ for method in methods_of(cls) if method.__qualname__.startswith(f"{cls.__qualname__}.")]
    module_file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    # A notebook's cells have no module file; linecache knows them by their lack of a modification time.
    cells = [name for name, entry in reversed(linecache.cache.items()) if len(entry) > 1 and entry[1] is None]
    for file in [*(code.co_filename for code in codes), *([module_file] if module_file else cells)]:
        lines = tuple(linecache.getlines(file))
        if found := _classes(lines).get(cls.__qualname__):
            marks = [code.co_firstlineno for code in codes if code.co_filename == file]
            marks += [vars(cls)["__firstlineno__"]] if "__firstlineno__" in vars(cls) else []
            likely = [node for node in found if any(_first_line(node) <= mark <= node.end_lineno for mark in marks)]
            return Source(file, lines, (likely or found)[-1])
    return None


def methods_of(cls: type) -> Iterator[types.FunctionType]:
    for member in vars(cls).values():
        for attribute in ("__func__", "fget", "func", "__wrapped__"):
            member = getattr(member, attribute, member) if not isinstance(member, type) else member
        if isinstance(member, types.FunctionType):
            yield member


def _first_line(node: Any) -> int:
    return int(min(part.lineno for part in [node, *getattr(node, "decorator_list", ())]))


def _contains_code(body: Any, code: types.CodeType) -> bool:
    spans = [span for span in code.co_positions() if None not in span and span[2] != span[3]]
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return all(start <= (line, column) and (last, edge) <= end for line, last, column, edge in spans)


@functools.lru_cache(maxsize=128)
def _tree(lines: tuple[str, ...]) -> ast.Module:
    try:
        return ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


def _has_lazy_annotations(lines: tuple[str, ...]) -> bool:
    futures = [node for node in _tree(lines).body if isinstance(node, ast.ImportFrom)]
    return any(node.module == __future__.__name__ and "annotations" in ast.unparse(node) for node in futures)


@functools.lru_cache(maxsize=128)
def _functions(lines: tuple[str, ...]) -> dict[tuple[str, int], list[Any]]:
    found: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(_tree(lines)):
        if isinstance(node, FunctionNode | ast.Lambda):
            found.setdefault((getattr(node, "name", "<lambda>"), _first_line(node)), []).append(node)
    return found


@functools.lru_cache(maxsize=128)
def _classes(lines: tuple[str, ...]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}

    def visit(parent: ast.AST, prefix: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.ClassDef):
                found.setdefault(prefix + node.name, []).append(node)
                visit(node, f"{prefix}{node.name}.")
            elif not isinstance(node, ast.expr):
                visit(node, f"{prefix}{node.name}.<locals>." if isinstance(node, FunctionNode) else prefix)

    visit(_tree(lines), "")
    return found
