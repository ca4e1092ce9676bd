"""Find the variables of the function in which a class or a decorator was written.

Python keeps no closure for those. Their values are still in that function's frame if it is running, and often in
the class itself.
"""

import sys
import types
import typing
from collections.abc import Iterator
from typing import Any

from sandlot.functions.sources import methods_of

Locals = dict[tuple[str, str], dict[str, Any]]
"""Each running function's variables, by its module and its qualified name."""


def running() -> Locals:
    found: Locals = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        variables = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        found.setdefault((str(frame.f_globals.get("__name__")), frame.f_code.co_qualname), variables)
        frame = frame.f_back
    return found


def kept_for(function: object) -> Locals:
    """What is worth remembering from the moment at which a function was decorated."""
    qualname = getattr(function, "__qualname__", "")
    return {key: variables if qualname.startswith(f"{key[1]}.") else {} for key, variables in running().items()}


def home_of(function: object, frames: Locals) -> str:
    """A package that ships one of its own functions is the caller's own code, even when it is installed."""
    top = str(getattr(function, "__module__", "")).partition(".")[0]
    is_calling = any(module.partition(".")[0] == top for module, _ in frames)
    return top if is_calling and top not in sys.stdlib_module_names else ""


def enclosing(module: str, qualname: str, frames: Locals) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    parts = qualname.split(".<locals>.")
    for count in range(1, len(parts)):
        variables |= frames.get((module, ".<locals>.".join(parts[:count])), {})
    return variables


def cells_of(cls: type) -> dict[str, types.CellType]:
    return {
        name: cell
        for method in methods_of(cls)
        if method.__qualname__.startswith(f"{cls.__qualname__}.")
        for name, cell in zip(method.__code__.co_freevars, method.__closure__ or (), strict=True)
        if name != "__class__"
    }


def classes_named_by(cls: type) -> dict[str, Any]:
    """The local classes among its bases and annotations."""
    mentioned = [*cls.__bases__, type(cls), *getattr(cls, "__annotations__", {}).values()]
    return {found.__name__: found for found in _classes_in(mentioned) if "<locals>" in found.__qualname__}


def _classes_in(annotations: Any) -> Iterator[type]:
    for annotation in annotations:
        if isinstance(annotation, type):
            yield annotation
        yield from _classes_in(typing.get_args(annotation))
