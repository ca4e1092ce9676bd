"""The string under each field of a class, which becomes its description in OpenAPI and in `kubectl explain`.

pydantic's `use_attribute_docstrings` tokenizes each class in Python, which makes the SDK slow to import.
"""

import ast
import functools
import inspect
import itertools
import linecache
import sys


def field_docstrings(model: type) -> dict[str, str]:
    """Only for a class at the top of its module."""
    return _by_class(model.__module__).get(model.__qualname__, {})


@functools.cache
def _by_class(module: str) -> dict[str, dict[str, str]]:
    variables = getattr(sys.modules.get(module), "__dict__", {})
    tree = ast.parse("".join(linecache.getlines(variables.get("__file__") or "", variables)))
    return {node.name: _in_body(node.body) for node in tree.body if isinstance(node, ast.ClassDef)}


def _in_body(body: list[ast.stmt]) -> dict[str, str]:
    found = {}
    for pair in itertools.pairwise(body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found
