"""Describe a call so that a sandbox can make it: the function's source, and the present values of all that it uses.

Each function, class, module and global is a numbered node, so that they can refer to each other in cycles.
"""

import ast
import collections
import copyreg
import enum
import functools
import importlib
import importlib.util
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sandlot.functions import needs, origins, scopes, sources
from sandlot.functions.sources import Source
from sandlot_protocol.values import records
from sandlot_protocol.values.encoder import Encoder, type_name
from sandlot_protocol.values.packet import Tree, Unencodable

Node = dict[str, Any]
_FUNCTION_ATTRIBUTES = ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__")
_DATA = (type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset)


class Shipper(Encoder):
    def __init__(self, frames: scopes.Locals, home: str) -> None:
        super().__init__()
        self.classes: dict[int, type] = {}
        self._frames = frames
        self._home = home
        self._nodes: list[Node] = []
        self._numbers: dict[int, tuple[int, object]] = {}  # Keeping the object stops its id from being reused.
        self._cells: dict[int, tuple[int, object]] = {}
        self._module_names: list[tuple[dict[str, Tree], str]] = []

    def pack(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        call = [
            self.at(getattr(function, "__name__", "the function"), function),
            ["tuple", [self.at(f"argument {place}", value) for place, value in enumerate(args, 1)]],
            ["dict", list(kwargs), [self.at(f"argument {name}", value) for name, value in kwargs.items()]],
        ]
        return b"".join(self.packet.pieces({"call": ["tuple", call], "nodes": self._nodes}))

    def name_class(self, cls: type) -> Tree:
        return self.encode_other(cls)

    def encode_other(self, value: Any) -> Tree:
        if _is_sandboxed(value):
            value = value.__wrapped__  # It is in a sandbox already.
        if id(value) in self._numbers:
            return ["node", self._numbers[id(value)][0]]
        if isinstance(value, types.ModuleType):
            return self._module(value, {()})
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType) and self._is_own(value):
            return self._function(value)
        if decorated := self._decorated(value):
            return decorated
        return self._imported(value) or self._object(value)

    def _is_own(self, function: types.FunctionType) -> bool:
        return origins.is_own_module(function.__globals__.get("__name__", "__main__"), self._home)

    @contextmanager
    def _node(self, value: object, kind: str) -> Iterator[tuple[Node, Tree]]:
        number, node = len(self._nodes), {"kind": kind}
        self._nodes.append(node)
        self._numbers[id(value)] = number, value
        if isinstance(value, type):
            self.classes[number] = value
        # A long chain of helpers is not a deep value.
        depth, self._depth = self._depth, 0
        try:
            yield node, ["node", number]
        finally:
            self._depth = depth

    def _try_encode(self, encode: Callable[[], Tree]) -> Tree:
        """None if it cannot be shipped, with no half-made node left behind."""
        nodes, names = len(self._nodes), len(self._module_names)
        try:
            return encode()
        except Unencodable:
            del self._nodes[nodes:]
            self._numbers = {key: entry for key, entry in self._numbers.items() if entry[0] < nodes}
            self.classes = {number: cls for number, cls in self.classes.items() if number < nodes}
            while len(self._module_names) > names:
                shipped, name = self._module_names.pop()
                del shipped[name]
            return None

    def _variable(self, value: Any, paths: Iterable[tuple[str, ...]]) -> Tree:
        """A container that several functions use stays one container."""
        if isinstance(value, types.ModuleType):
            return self._module(value, paths)
        if id(value) in self._numbers:
            return ["node", self._numbers[id(value)][0]]
        depth, self._depth = self._depth, 0
        try:
            tree = self.encode(value)
        finally:
            self._depth = depth
        if id(value) in self._numbers:
            return ["node", self._numbers[id(value)][0]]
        return self._shared_value(value, tree) if isinstance(tree, list) else tree

    def _fragment_with_values(
        self, source: Source, part: Any, scope: dict[str, Any], cells: Mapping[str, types.CellType], is_function: bool
    ) -> Node:
        """A fragment, with the values of the names that it takes from `cells` and from the globals."""
        fragment = source.fragment(part)
        used, names = needs.of(fragment, is_function), []
        for name, need in used.names.items():
            try:
                value = cells[name].cell_contents if name in cells else scope[name]
            except (KeyError, ValueError):
                continue  # It is a built-in, or has no value here either.
            ship = functools.partial(self._variable, value, used.paths.get(name, {()}))
            try:
                tree = self._try_encode(ship) if need == "never" else ship()
            except Unencodable as error:
                raise error.within(f" -> {name}") from None
            if name != "__builtins__" and (tree is not None or need != "never"):
                names.append([name, tree, need])
        enclosed = {name: cell for name, cell in cells.items() if name in used.names or name == "__class__"}
        return {
            "fragment": fragment,
            "module": scope.get("__name__", "__main__"),
            "package": scope.get("__package__"),
            "cells": {name: self._cells.setdefault(id(c), (len(self._cells), c))[0] for name, c in enclosed.items()},
            "names": names,
            "imports": [tree for statement in used.imports for tree in self._inner_import(statement, scope, used)],
        }

    def _function(self, function: types.FunctionType) -> Tree:
        source = sources.of_function(function)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        with self._node(function, "function") as (node, reference):
            node |= self._fragment_with_values(source, None, function.__globals__, cells, True)
            node["attributes"] = self.attributes({name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES})
            node["attributes"] |= self._encode_shippable(vars(function))
            node["annotations"] = {
                name: [str(value), self._try_encode(functools.partial(self.encode, value))]
                for name, value in _annotations(function).items()
            }
        return reference

    def _encode_shippable(self, values: Mapping[str, Any]) -> dict[str, Tree]:
        trees = {name: self._try_encode(functools.partial(self.encode, value)) for name, value in values.items()}
        return {name: tree for name, tree in trees.items() if tree is not None or values[name] is None}

    def _decorated(self, wrapper: Any) -> Tree:
        """A library's wrapper around the caller's function is made again by the decorators in its source."""
        chain = [wrapper]
        while len(chain) < 100 and (inner := _wrapped(chain[-1])) is not None:
            chain.append(inner)
        layers, function = len(chain) - 1, chain[-1]
        if not (layers and isinstance(function, types.FunctionType) and self._is_own(function)):
            return None
        if isinstance(wrapper, types.MethodType):
            return None
        source = sources.of_function(function)
        decorators = list(getattr(source.node, "decorator_list", ()))
        if any(map(_is_sandboxed, chain)):
            decorators = [decorator for decorator in decorators if not sources.is_sandboxed(decorator)]
        elif marks := [place for place, decorator in enumerate(decorators) if sources.is_sandboxed(decorator)]:
            decorators = decorators[marks[-1] + 1 :]
        elif origins.loaded(function.__module__, function.__qualname__) is not wrapper:
            decorators = decorators[-layers:]
        with self._node(wrapper, "value") as (node, reference):
            if decorators:
                cells = _as_cells(scopes.enclosing(function.__module__, function.__qualname__, self._frames))
                tree = self.encode(function)
                for decorator in reversed(decorators):
                    with self._node(object(), "made") as (made, value):
                        made |= self._fragment_with_values(source, decorator, function.__globals__, cells, False)
                    tree = ["call", value, tree]
            elif hasattr(wrapper, "cache_parameters"):
                cache = ["call", self.encode(functools.lru_cache), *wrapper.cache_parameters().values()]
                tree = ["call", cache, self.encode(wrapper.__wrapped__)]
            else:
                raise Unencodable("was wrapped by a library outside of its definition. Use the wrapper as a decorator")
            node["value"] = tree
        return reference

    def _class(self, cls: type) -> Tree:
        if not origins.is_own_module(cls.__module__, self._home):
            return self._imported(cls) or self._sourceless_class(cls)
        outer, _, name = cls.__qualname__.rpartition(".")
        if outer and isinstance(owner := origins.loaded(cls.__module__, outer), type):
            with self._node(cls, "value") as (node, reference):
                node["value"] = ["attribute", self.encode(owner), name]
            return reference
        if not (source := sources.of_class(cls)):
            return self._sourceless_class(cls)
        cells = {}
        if "<locals>" in cls.__qualname__:
            around = scopes.enclosing(cls.__module__, cls.__qualname__, self._frames)
            cells = _as_cells(around | scopes.classes_named_by(cls)) | scopes.cells_of(cls)
        scope = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        with self._node(cls, "made") as (node, reference):
            node |= self._fragment_with_values(source, None, scope, cells, False)
            node |= {"qualname": cls.__qualname__, "attributes": self._encode_shippable(_class_data(cls))}
        return reference

    def _sourceless_class(self, cls: Any) -> Tree:
        arguments: list[Any]
        generic = vars(cls).get("__pydantic_generic_metadata__", {})
        if generic.get("origin"):
            arguments = [generic["origin"].__class_getitem__, generic["args"]]
        elif records.kind_of(cls) == "namedtuple":
            defaults = tuple(cls._field_defaults.values())
            arguments = [functools.partial(collections.namedtuple, defaults=defaults), cls.__name__, cls._fields]
        elif issubclass(cls, enum.Enum):
            arguments = [cls.__base__, cls.__name__, {name: one.value for name, one in cls.__members__.items()}]
        elif name := origins.exported_name(cls, self._home):
            return ["import", *name]
        else:
            raise Unencodable(f"is the class {type_name(cls)}, which has no source. Define it in a file or a notebook")
        with self._node(cls, "value") as (node, reference):
            node["value"] = ["call", *self.items(arguments)]
        return reference

    def _imported(self, value: Any) -> Tree:
        name = origins.public_name(value)
        if name and name[0].partition(".")[0] == "sandlot":
            raise Unencodable("is part of Sandlot itself, which sandboxes do not have")
        if not name or origins.is_own_module(name[0], self._home):
            return None
        return self._shared_value(value, ["import", *name]) if isinstance(value, type) else ["import", *name]

    def _module(self, module: types.ModuleType, paths: Iterable[tuple[str, ...]]) -> Tree:
        """Of the caller's own module, only what the code reads from it."""
        name = "os.path" if module is os.path else module.__name__
        if not origins.is_own_module(name, self._home):
            dotted = {".".join((name, *path[:count])) for path in paths for count in range(1, len(path) + 1)}
            return ["import", name, "", sorted(dotted & sys.modules.keys())]
        if id(module) not in self._numbers:
            with self._node(module, "module") as (node, _):
                node |= {"name": name, "names": {}}
        number = self._numbers[id(module)][0]
        shipped = self._nodes[number]["names"]
        for path in paths:
            whole = [attribute for attribute in vars(module) if not attribute.startswith("_")]
            for attribute in path[:1] or whole:
                value = vars(module).get(attribute, module)
                if value is module or (attribute in shipped and not (path and isinstance(value, types.ModuleType))):
                    continue
                if attribute not in shipped:
                    self._module_names.append((shipped, attribute))
                    shipped[attribute] = None
                ship = functools.partial(self._variable, value, [path[1:]])
                try:
                    shipped[attribute] = ship() if path else self._try_encode(ship)
                except Unencodable as error:
                    raise error.within(f".{attribute}") from None
        return ["node", number]

    def _inner_import(self, statement: Any, scope: dict[str, Any], used: needs.Needs) -> Iterator[Tree]:
        """An import inside a function stays where it is. If it names the caller's own module, that must be there."""
        for alias in statement.names:
            if isinstance(statement, ast.ImportFrom):
                name = "." * statement.level + (statement.module or "")
                paths = {(alias.name, *path) for path in used.paths.get(alias.asname or alias.name, {()})}
            else:
                name, skipped = alias.name, 0 if alias.asname else alias.name.count(".")
                paths = {path[skipped:] for path in used.paths.get(alias.asname or name.partition(".")[0], ())}
            if module := self._own_module(name, scope.get("__package__"), alias.name):
                try:
                    yield self._module(module, paths)
                except Unencodable as error:
                    raise error.within(f" -> {module.__name__}") from None

    def _own_module(self, name: str, package: str | None, member: str) -> types.ModuleType | None:
        try:
            name = importlib.util.resolve_name(name, package)
            top = name.partition(".")[0]
            if top in sys.modules:
                is_own = origins.is_own_module(top, self._home)
            else:
                spec = importlib.util.find_spec(top)
                place = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
                is_own = bool(place and place not in ("built-in", "frozen") and origins.is_own_file(place))
            return __import__(name, fromlist=[member]) if is_own else None
        except (ImportError, ValueError):
            return None  # The sandbox may have it.

    def _object(self, value: Any) -> Tree:
        """An instance is described as `copy` would make it. This goes only toward the sandbox."""
        cls = type(value)
        if cls.__module__.partition(".")[0] == "sandlot":
            raise Unencodable(f"is a {cls.__name__}, which cannot be used from inside a sandbox")
        if isinstance(value, re.Pattern):
            return ["call", ["import", "re", "compile"], self.encode(value.pattern), int(value.flags)]
        is_own = origins.is_own_module(type(getattr(value, "__self__", value)).__module__, self._home)
        if not is_own and (name := origins.exported_name(value, self._home)):
            return ["import", *name]
        if isinstance(value, types.FunctionType):
            raise Unencodable(f"is the function {value.__qualname__}, which a library made and no import gives")
        if cls.__name__ in ("TypeVar", "ParamSpec", "TypeVarTuple") and cls.__module__ == "typing":
            return self._shared_value(value, ["call", ["import", "typing", cls.__name__], value.__name__])
        try:
            reducer = copyreg.dispatch_table.get(cls)
            recipe = reducer(value) if reducer else value.__reduce_ex__(2)
            parts: list[Any] = [*recipe, None, None, None]
            maker, arguments, state, items, pairs = parts[:5]
            if isinstance(recipe, str) or cls is object:
                raise TypeError
        except Exception:
            if cls is object:
                return self._shared_value(value, ["call", ["import", "builtins", "object"]])
            raise Unencodable(f"is of type {type_name(cls)}, which cannot be copied to a sandbox") from None
        with self._node(value, "object") as (node, reference):
            node["new"] = ["call", self.encode(maker), *self.items(arguments)]
            state = (
                ["dict", list(state), list(self.attributes(state).values())] if _is_names(state) else self.encode(state)
            )
            node["contents"] = ["tuple", [state, self.encode(list(items or ())), self.encode(list(pairs or ()))]]
        return reference

    def _shared_value(self, value: object, tree: Tree) -> Tree:
        with self._node(value, "value") as (node, reference):
            node["value"] = tree
        return reference


def _is_sandboxed(value: object) -> bool:
    # A wrapper around it copies the attribute, but is not what the attribute names.
    return isinstance(value, types.FunctionType) and vars(value).get("__sandboxed__") is value


def _is_names(state: object) -> bool:
    return type(state) is dict and all(isinstance(name, str) for name in state)


def _wrapped(wrapper: object) -> Any:
    with suppress(Exception):  # A proxy may raise anything for an attribute that it lacks.
        return getattr(wrapper, "__dict__", {}).get("__wrapped__") or getattr(wrapper, "__wrapped__", None)
    return None


def _annotations(function: types.FunctionType) -> dict[str, Any]:
    try:
        return function.__annotations__
    except NameError:  # From Python 3.14 they are evaluated only now.
        return {}


def _as_cells(variables: Mapping[str, Any]) -> dict[str, types.CellType]:
    return {name: types.CellType(value) for name, value in variables.items() if name.isidentifier()}


def _class_data(cls: type) -> dict[str, Any]:
    """Class attributes may have changed since the class's source ran."""
    if records.kind_of(cls) in ("enum", "model"):
        return {}
    is_private = re.compile(r"__.*__|_[a-z]+_.*|_fields").fullmatch
    return {name: value for name, value in vars(cls).items() if type(value) in _DATA and not is_private(name)}
