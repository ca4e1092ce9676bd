"""Instances of dataclasses, pydantic models, named tuples and enums, taken apart and put together again.

No `__init__` and no validator runs: they ran once already, on the other side.
"""

from __future__ import annotations

import dataclasses
import enum
import operator
import sys
from typing import Any

from sandlot_protocol.values.packet import Undecodable


def kind_of(cls: type) -> str | None:
    if issubclass(cls, enum.Enum):
        return "enum"
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return "namedtuple"
    if issubclass(cls, BaseException):
        return None
    if "pydantic" in sys.modules and issubclass(cls, sys.modules["pydantic"].BaseModel):
        return "model"
    return "dataclass" if dataclasses.is_dataclass(cls) else None


def state_of(kind: str, value: Any) -> dict[str, Any]:
    if kind == "enum":
        return {"value": value.value} if isinstance(value, enum.Flag) else {"name": value.name}
    if kind == "namedtuple":
        return dict(zip(value._fields, value, strict=True))
    if kind == "model":
        fields = {name: item for name, item in vars(value).items() if name in type(value).model_fields}
        hidden = {"extra": value.model_extra, "private": value.__pydantic_private__, "set": value.model_fields_set}
        return fields | {f"<{name}>": item for name, item in hidden.items()}
    fields = {
        field.name: getattr(value, field.name) for field in dataclasses.fields(value) if hasattr(value, field.name)
    }
    return fields | {name: item for name, item in getattr(value, "__dict__", {}).items() if is_plain(type(value), name)}


def is_plain(cls: type, name: str) -> bool:
    """Whether an instance can have this attribute without hiding anything that its class defines."""
    return not name.startswith("__") and not any(name in vars(base) for base in cls.__mro__)


def build(kind: str, cls: Any, state: dict[str, Any]) -> Any:
    if kind_of(cls) != kind:
        raise Undecodable(f"it takes {cls.__qualname__} for another kind of class")
    if kind == "enum":
        return cls(operator.index(state["value"])) if issubclass(cls, enum.Flag) else cls.__members__[state["name"]]
    if kind == "namedtuple":
        return tuple.__new__(cls, [state[name] for name in cls._fields])
    return _build_model(cls, state) if kind == "model" else _build_dataclass(cls, state)


def _build_dataclass(cls: Any, state: dict[str, Any]) -> Any:
    fields = {field.name for field in dataclasses.fields(cls)}
    if strays := [name for name in state if name not in fields and not is_plain(cls, name)]:
        raise Undecodable(f"{cls.__qualname__} has no field {strays[0][:80]!r}")
    instance = object.__new__(cls)
    for name, item in state.items():
        object.__setattr__(instance, name, item)
    return instance


def _build_model(cls: Any, state: dict[str, Any]) -> Any:
    extra, private, given = (state.pop(f"<{name}>") for name in ("extra", "private", "set"))
    if strays := sorted(state.keys() - cls.model_fields.keys()):
        raise Undecodable(f"{cls.__qualname__} has no field {strays[0][:80]!r}")
    if not isinstance(given, (set, frozenset)):
        raise Undecodable(f"it does not say which fields of {cls.__qualname__} were set")
    if not cls.__pydantic_complete__:
        cls.model_rebuild(raise_errors=False)
    instance = object.__new__(cls)
    object.__setattr__(instance, "__dict__", state)
    object.__setattr__(instance, "__pydantic_fields_set__", set(given))
    if not cls.__pydantic_root_model__:
        allowed = cls.model_config.get("extra") == "allow"
        object.__setattr__(instance, "__pydantic_extra__", dict(extra or {}) if allowed else None)
        object.__setattr__(instance, "__pydantic_private__", None if private is None else dict(private))
    return instance
