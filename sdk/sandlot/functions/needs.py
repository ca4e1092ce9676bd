"""Work out which outside names a fragment uses, and how."""

import ast
import dis
import functools
import inspect
import json
import types
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sandlot_protocol.functions import fragments
from sandlot_protocol.functions.fragments import Fragment


@dataclass(frozen=True)
class Needs:
    names: dict[str, str]
    """When each is needed: `now`, to define a class; `later`, when code runs; or `never`, if it only annotates."""
    paths: dict[str, set[tuple[str, ...]]]
    """The attributes read from each name. An empty path means that it is used whole."""
    imports: list[ast.Import | ast.ImportFrom]


def of(fragment: Fragment, is_function: bool) -> Needs:
    return _analyse(json.dumps(fragment), is_function)


@functools.lru_cache(maxsize=1024)
def _analyse(written: str, is_function: bool) -> Needs:
    fragment: Fragment = json.loads(written)
    node = fragments.parse(fragment)
    # `nonlocal` compiles only with something to enclose it.
    enclosed = sorted({name for inner in ast.walk(node) if isinstance(inner, ast.Nonlocal) for name in inner.names})
    code = (fragments.compile_function if is_function else fragments.compile_maker)(fragment, enclosed)
    names = dict.fromkeys(_annotation_names(node), "never") | dict.fromkeys(code.co_freevars, "later")
    for name, at_once in _loads(code, not is_function):
        names[name] = "now" if at_once or names.get(name) == "now" else "later"
    imports = [inner for inner in ast.walk(node) if isinstance(inner, ast.Import | ast.ImportFrom)]
    return Needs(names, _paths(node), imports)


def _loads(code: types.CodeType, at_once: bool) -> Iterator[tuple[str, bool]]:
    assigned = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME":
            assigned.add(instruction.argval)
        elif instruction.opname == "LOAD_GLOBAL" or (
            instruction.opname in ("LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS") and instruction.argval not in assigned
        ):
            yield instruction.argval, at_once
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            is_called_later = inner.co_flags & inspect.CO_OPTIMIZED and not inner.co_name.endswith(("comp>", "expr>"))
            yield from _loads(inner, at_once and not is_called_later)


def _annotation_names(node: ast.AST) -> Iterator[str]:
    for inner in ast.walk(node):
        for annotation in filter(None, (getattr(inner, "annotation", None), getattr(inner, "returns", None))):
            for part in ast.walk(annotation):
                if isinstance(part, ast.Name):
                    yield part.id
                elif isinstance(part, ast.Constant) and isinstance(part.value, str):
                    words = "".join(c if c.isalnum() or c == "_" else " " for c in part.value).split()
                    yield from words if _is_forward_reference(annotation, part) else ()


def _is_forward_reference(annotation: ast.AST, text: ast.Constant) -> bool:
    """The strings in `Literal[...]` and in calls are data, and must not pull in a variable of that name."""
    for part in ast.walk(annotation):
        is_data = isinstance(part, ast.Call) or (
            isinstance(part, ast.Subscript) and "Literal" in ast.unparse(part.value)
        )
        if is_data and text in ast.walk(part):
            return False
    return True


def _paths(node: ast.AST) -> dict[str, set[tuple[str, ...]]]:
    paths: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)

    def visit(inner: ast.AST, path: tuple[str, ...]) -> None:
        if isinstance(inner, ast.Name):
            paths[inner.id].add(path)
        for child in ast.iter_child_nodes(inner):
            visit(child, (inner.attr, *path) if isinstance(inner, ast.Attribute) else ())

    visit(node, ())
    return dict(paths)
