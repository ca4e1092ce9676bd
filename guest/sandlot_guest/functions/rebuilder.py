"""Build the caller's functions, classes and modules again, in the sandbox. The caller is trusted here."""

from __future__ import annotations

import builtins
import functools
import importlib
import linecache
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from sandlot_protocol.functions import fragments
from sandlot_protocol.functions.fragments import Fragment
from sandlot_protocol.values.decoder import Decoder
from sandlot_protocol.values.packet import PacketReader, Tree

Setter = Callable[[Any], object]


class _NotYet(Exception):
    """It needs a class or an object that is still being built."""


class _Absent:
    """Stands for what could not be imported, and fails only if it is used: the caller's import may be optional."""

    def __init__(self, error: ImportError) -> None:
        self._error = error

    def __getattr__(self, name: str) -> NoReturn:
        raise self._error.with_traceback(None)

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise self._error.with_traceback(None)

    def __bool__(self) -> bool:
        return False


class Rebuilder(Decoder):
    max_depth = 10_000

    def __init__(self, packet: PacketReader) -> None:
        super().__init__(packet)
        self.class_numbers: dict[type, int] = {}
        self._nodes: list[dict[str, Any]] = packet.tree["nodes"]
        self._built: dict[int, Any] = {}
        self._building: set[int] = set()
        self._modules: dict[str, types.ModuleType] = {}
        self._cells: dict[int, types.CellType] = {}
        self._later: list[tuple[Setter, Tree]] = []
        readers: dict[str, Callable[..., Any]] = {
            "node": lambda _, number: self._node(number),
            "import": _import,
            "attribute": lambda _, owner, name: getattr(self.decode(owner), name),
            "call": _call,
        }
        self.readers |= readers

    def find_class(self, kind: str, name: Tree) -> type:
        cls: type = self.decode(name)
        return cls

    def settled(self, tree: Tree) -> Any:
        value = self.decode(tree)
        while self._later:
            setter, waiting = self._later.pop(0)
            setter(self.decode(waiting))
        return value

    def _node(self, number: int) -> Any:
        if number not in self._built:
            if number in self._building:
                raise _NotYet
            self._building.add(number)
            try:
                node = self._nodes[number]
                getattr(self, f"_build_{node['kind']}")(number, node)
            finally:
                self._building.discard(number)
        return self._built[number]

    def _bind(self, setter: Setter, tree: Tree, need: str = "later") -> None:
        """`need` is now, later, or never for a name that only an annotation uses."""
        try:
            setter(self.decode(tree))
        except _NotYet:
            if need == "now":
                raise
            self._later.append((setter, tree))
        except ImportError as error:
            if need == "now":
                raise
            if need == "later":
                setter(_Absent(error))

    def _module(self, name: str) -> types.ModuleType:
        """A stand-in for one of the caller's modules, which holds only the names that are used."""
        if name not in self._modules:
            module = self._modules[name] = sys.modules[name] = types.ModuleType(name)
            vars(module).update(__builtins__=builtins, __path__=[])
            parent, _, child = name.rpartition(".")
            if parent:
                vars(self._module(parent)).setdefault(child, module)
        return self._modules[name]

    def _scope(self, node: dict[str, Any]) -> dict[str, Any]:
        scope = vars(self._module(node["module"]))
        scope["__package__"] = node["package"]
        return scope

    def _cell(self, number: int) -> types.CellType:
        return self._cells.setdefault(number, types.CellType())

    def _instantiate(self, code: types.CodeType, node: dict[str, Any]) -> types.FunctionType:
        _remember_source(node["fragment"])
        closure = tuple(self._cell(node["cells"][name]) for name in code.co_freevars)
        return types.FunctionType(code, self._scope(node), closure=closure)

    def _bind_names(self, node: dict[str, Any]) -> None:
        scope = self._scope(node)
        for name, tree, need in node["names"]:
            if name in node["cells"]:
                self._bind(functools.partial(setattr, self._cell(node["cells"][name]), "cell_contents"), tree, need)
            else:
                self._bind(functools.partial(scope.__setitem__, name), tree, need)
        for tree in node["imports"]:
            self._bind(lambda _: None, tree, "never")

    def _build_function(self, number: int, node: dict[str, Any]) -> None:
        function = self._instantiate(fragments.compile_function(node["fragment"], node["cells"]), node)
        self._built[number] = function
        for name, tree in node["attributes"].items():
            self._bind(functools.partial(setattr, function, name), tree)
        for name, (text, tree) in node["annotations"].items():
            function.__annotations__[name] = text
            self._bind(functools.partial(function.__annotations__.__setitem__, name), tree or text, "never")
        self._bind_names(node)

    def _build_made(self, number: int, node: dict[str, Any]) -> None:
        """A class, or the value of a decorator's expression."""
        maker = self._instantiate(fragments.compile_maker(node["fragment"], node["cells"]), node)
        self._bind_names(node)
        made = self._built[number] = maker()
        if "qualname" in node:
            self.class_numbers[made] = number
            made.__qualname__ = node["qualname"]
            if node["qualname"].isidentifier():
                self._scope(node).setdefault(node["qualname"], made)
            for name, tree in node["attributes"].items():
                self._bind(functools.partial(type.__setattr__, made, name), tree, "never")

    def _build_value(self, number: int, node: dict[str, Any]) -> None:
        value = self._built[number] = self.decode(node["value"])
        if isinstance(value, type):
            self.class_numbers[value] = number

    def _build_module(self, number: int, node: dict[str, Any]) -> None:
        module = self._built[number] = self._module(node["name"])
        for name, tree in node["names"].items():
            self._bind(functools.partial(setattr, module, name), tree)

    def _build_object(self, number: int, node: dict[str, Any]) -> None:
        """An instance, from what its `__reduce_ex__` said."""
        instance = self._built[number] = self.decode(node["new"])
        self._bind(functools.partial(_restore, instance), node["contents"])


def _call(decoder: Decoder, function: Tree, *arguments: Tree) -> Any:
    return decoder.decode(function)(*decoder.items(list(arguments)))


def _restore(instance: Any, contents: tuple[Any, list[Any], list[Any]]) -> None:
    state, items, pairs = contents
    if state is not None and hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    elif state is not None:
        for part in state if isinstance(state, tuple) else [state]:
            for name, value in (part or {}).items():
                object.__setattr__(instance, name, value)
    for item in items:
        instance.append(item)
    for key, value in pairs:
        instance[key] = value


def _import(_: Decoder, module: str, qualname: str = "", submodules: list[str] | None = None) -> Any:
    found: Any = importlib.import_module(module)
    for submodule in submodules or ():
        with suppress(ImportError):
            importlib.import_module(submodule)
    try:
        return functools.reduce(getattr, qualname.split("."), found) if qualname else found
    except AttributeError:
        raise ImportError(f"cannot import name {qualname!r} from {module!r}") from None


def _remember_source(fragment: Fragment) -> None:
    """So that tracebacks show the caller's lines, though the file is not here."""
    lines: list[str] = linecache.cache.setdefault(fragment["file"], (0, None, [], fragment["file"]))[2]  # type: ignore[misc]
    for index, line in enumerate(fragment["text"].split("\n"), fragment["line"] - 1):
        lines += ["\n"] * (index + 1 - len(lines))
        lines[index] = max(lines[index], line + "\n", key=lambda text: len(text.strip()))
