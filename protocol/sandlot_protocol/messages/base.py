"""The base classes of messages, and how one is written. `decoding.py` reads them."""

import binascii
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar, get_args, get_origin

if TYPE_CHECKING:
    from typing import dataclass_transform
else:  # Python 3.10 lacks it, and only type checkers read it.

    def dataclass_transform(**_):
        return lambda cls: cls


Json = dict[str, Any]
REQUIRED = object()


class Between(NamedTuple):
    """In `Annotated`: the bounds of a number, or of the length of a string or a list."""

    least: float
    most: float


class IfMalformed(NamedTuple):
    """In `Annotated`: what to read in place of a malformed value, when the rest of the message is still of use."""

    value: object


Count = Annotated[int, Between(0, 2**63)]


class Field(NamedTuple):
    name: str
    json_name: str
    hint: Any
    default: object


@dataclass_transform(kw_only_default=True)
class Message:
    """Declared like a dataclass. Real dataclasses would compile code for each class whenever a sandbox starts."""

    fields: ClassVar[tuple[Field, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, hint in cls.__annotations__.items():
            if isinstance(hint, str):
                raise TypeError(f"{cls.__name__} needs real annotations, without `from __future__ import annotations`.")
            if getattr(hint, "__origin__", None) is not ClassVar:
                first, *others = name.split("_")
                cls.fields += (
                    Field(name, first + "".join(map(str.title, others)), hint, getattr(cls, name, REQUIRED)),
                )

    def __init__(self, **values: object) -> None:
        vars(self).update(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"  # A message may hold secrets.

    def to_json(self) -> Json:
        return {
            json_name: _plain(value) if isinstance(value, (Message, list, bytes)) else value
            for name, json_name, _, default in self.fields
            if (value := getattr(self, name)) != default
        }


def _plain(value: object) -> object:
    if isinstance(value, Message):
        return value.to_json()
    if isinstance(value, list):
        return list(map(_plain, value))
    return binascii.b2a_base64(value, newline=False).decode() if isinstance(value, bytes) else value


class Done(Message):
    """The reply that has nothing to tell."""


R = TypeVar("R", bound=Message)
REQUESTS: dict[tuple[str, str | None], type["Request[Any]"]] = {}


class Request(Message, Generic[R]):
    """`R` is the guest's first reply. `op` names the request on the wire, with `want` if several share one."""

    op: ClassVar[str]
    want: ClassVar[str | None]
    reply_type: ClassVar[Any]
    document_type: ClassVar[Any]

    def __init_subclass__(cls, op: str | None = None, want: str | None = None) -> None:
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) not in (None, Generic):
                setattr(cls, "reply_type" if get_origin(base) is Request else "document_type", *get_args(base))
        if (op, want) in REQUESTS:
            raise TypeError(f"{cls.__name__} has the `op` of another request.")
        if op:
            cls.op, cls.want, REQUESTS[op, want] = op, want, cls

    def to_json(self) -> Json:
        return {"op": self.op, **({"want": self.want} if self.want else {}), **super().to_json()}


class Upload(Request[Done]):
    """After the first reply the caller sends a body, and the guest says `Done` again."""


class Download(Request[Done]):
    """After the first reply the guest sends a body."""


class Query(Download, Generic[R]):
    """The body is the message `R`, which may be longer than a frame."""
