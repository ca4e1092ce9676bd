"""Compile one function, class or expression apart from its file, at its own line numbers.

Both sides use this: the caller to learn which names a fragment needs, and the sandbox to run it. Source crosses
rather than bytecode, so their Pythons may differ.
"""

from __future__ import annotations
import __future__

import ast
import types
from collections.abc import Iterable
from typing import Any, TypedDict


class Fragment(TypedDict):
    file: str
    line: int
    column: int
    text: str  # Whole lines, with whatever is not the fragment's own blanked out.
    kind: str  # function, class or expression
    lazy_annotations: bool
    dropped_decorators: list[int]  # By line.


def parse(fragment: Fragment) -> Any:
    """A definition, or an expression."""
    is_expression = fragment["kind"] == "expression"
    opening = "(\n" if is_expression else "if 1:\n" if fragment["column"] else "\n"
    text = "\n" * (fragment["line"] - 1) + opening + fragment["text"] + ("\n)" if is_expression else "")
    node: Any = ast.increment_lineno(ast.parse(text, fragment["file"]), -1).body[0]
    node = node.value if is_expression else node.body[0] if fragment["column"] else node
    for inner in ast.walk(node):
        if isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef):
            dropped = fragment["dropped_decorators"]
            inner.decorator_list = [one for one in inner.decorator_list if one.lineno not in dropped]
    return node


def compile_function(fragment: Fragment, enclosed: Iterable[str]) -> types.CodeType:
    """The code of a `def` or a lambda. Its decorators, defaults and annotations are not part of that."""
    node = parse(fragment)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.Lambda):
        return _inner(_enclose(fragment, [ast.Expr(node)], enclosed))
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    name, node.returns, node.decorator_list, node.type_params = node.name, None, [], []
    node.name = "<function>"  # Or it would take its own name for a variable of what encloses it.
    return _inner(_enclose(fragment, [node], enclosed)).replace(co_name=name)


def compile_maker(fragment: Fragment, enclosed: Iterable[str]) -> types.CodeType:
    """The code of a function that evaluates an expression, or defines a class, and returns it."""
    node = parse(fragment)
    if isinstance(node, ast.ClassDef):
        return _enclose(fragment, [node, ast.Return(ast.Name(node.name, ast.Load()))], enclosed)
    return _enclose(fragment, [ast.Return(node)], enclosed)


def _enclose(fragment: Fragment, body: list[ast.stmt], enclosed: Iterable[str]) -> types.CodeType:
    module: Any = ast.parse(f"def outer({', '.join(enclosed)}):\n def maker(): pass")
    module.body[0].body[0].body = body
    flags = __future__.annotations.compiler_flag if fragment["lazy_annotations"] else 0
    return _inner(_inner(compile(ast.fix_missing_locations(module), fragment["file"], "exec", flags, True)))


def _inner(code: types.CodeType) -> types.CodeType:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)][-1]
