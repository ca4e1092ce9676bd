"""Print the public names of the SDK that Python finds, with their parameters or fields, as JSON.

`--with-imports` adds the names that a module only imports.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import re
import sys

from pydantic import BaseModel

import sandlot.models


def parameters(function):
    """Name, place if it can be given by place, and whether it is required."""
    return [
        (each.name, None if each.kind >= each.KEYWORD_ONLY else place, each.default is each.empty)
        for place, each in enumerate(inspect.signature(function).parameters.values())
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def describe(path, value):
    yield path, parameters(value) if inspect.isroutine(value) else []
    if inspect.isclass(value):
        if issubclass(value, BaseModel):
            yield from ((f"{path}.{name}", []) for name in value.model_fields)
        for owner in filter(is_ours, value.__mro__):
            for name in vars(owner):
                if name == "__init__" or not name.startswith(("_", "model_")):
                    member = getattr(value, name)
                    yield f"{path}.{name}", parameters(member) if inspect.isroutine(member) else []


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "sandlot"


def imports_of(module):
    return [node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.ImportFrom)]


names = {}
for name in sandlot.__all__:
    names.update(describe(f"sandlot.{name}", getattr(sandlot, name)))
models = [each.name for each in pkgutil.iter_modules(sandlot.models.__path__, "sandlot.models.")]
for module in map(importlib.import_module, ["sandlot.pybox", "sandlot.cua", *models]):
    imported = set(re.findall(r"\w+", " ".join(map(ast.unparse, imports_of(module))))) - set(
        getattr(module, "__all__", ())
    )
    for name, value in vars(module).items():
        if (
            not name.startswith("_")
            and (name not in imported or "--with-imports" in sys.argv)
            and not inspect.ismodule(value)
        ):
            names.update(
                describe(f"{module.__name__}.{name}", value) if is_ours(value) else [(f"{module.__name__}.{name}", [])]
            )
print(json.dumps(names))
