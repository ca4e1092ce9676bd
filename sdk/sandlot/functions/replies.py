"""Read what a sandbox says that a call returned or raised. It is hostile: it never makes us import or run anything."""

import builtins
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sandlot.errors import FunctionError, RemoteTraceback, ResultError, SandlotError, ShippingError
from sandlot.functions import origins
from sandlot_protocol.values.decoder import Decoder
from sandlot_protocol.values.packet import PacketReader, Tree, Undecodable

_MAX_TEXT = 256 * 1024
_MAX_MEMBERS = 1000


@dataclass(frozen=True)
class Reply:
    """It is raised from the caller's own frame, since a coroutine cannot raise StopIteration."""

    value: Any = None
    error: Exception | None = None

    def unwrap(self) -> Any:
        if self.error:
            raise self.error
        return self.value


class _ReplyDecoder(Decoder):
    def __init__(self, packet: PacketReader, classes: Mapping[int, type]) -> None:
        super().__init__(packet)
        self._classes = classes

    def find_class(self, kind: str, name: Tree) -> type | None:
        """One that the call shipped, or one that is loaded here and is safe to fill with untrusted values."""
        module, qualname, number = name
        cls = self._classes.get(number) or origins.loaded(module, qualname)
        if not isinstance(cls, type) or hasattr(cls, "__del__"):
            return None
        is_expected = cls in self._classes.values() or origins.is_own_module(cls.__module__)
        return cls if is_expected or kind in ("enum", "namedtuple", "exception") else None

    def exception(self, tree: dict[str, Any]) -> Exception:
        found = [self.find_class("exception", name) for name in tree["classes"][:100]]
        name, message = _text(tree["classes"][0][1])[:200], _text(tree["message"])
        if members := [self.exception(member) for member in tree["members"][:_MAX_MEMBERS]]:
            return ExceptionGroup(_text(tree["args"][0]), members)
        # A sandbox must not be able to end the caller with SystemExit, or to pass for Sandlot.
        usable = [cls for cls in found if cls and issubclass(cls, Exception) and not issubclass(cls, SandlotError)]
        if not usable:
            return FunctionError(f"The function raised {name}({message}).")
        for cls in usable:
            if cls is found[0] or cls.__module__ == "builtins":
                with suppress(Exception):
                    return self._instance(cls, tree, message, is_exact=cls is found[0])
        return Exception(message)

    def _instance(self, cls: type[Exception], tree: dict[str, Any], message: str, is_exact: bool) -> Exception:
        args: list[Any] = [message]
        if is_exact:
            with suppress(Undecodable):
                args = [self.value(argument) for argument in tree["args"]]
        base: Any = next(parent for parent in cls.__mro__ if vars(builtins).get(parent.__name__) is parent)
        error: Exception = base.__new__(cls, *args)
        base.__init__(error, *args)
        error.args = tuple(args)
        for name, value in tree["attributes"].items() if is_exact else ():
            with suppress(Undecodable):
                self._restore(error, name, self.value(value))
        str(error)  # Its class may need an attribute that could not cross.
        return error

    def _restore(self, error: Exception, name: str, value: Any) -> None:
        if name == "__notes__":
            error.__notes__ = [_text(note) for note in value]
        elif name in ("filename", "filename2", "name") and isinstance(value, str):
            object.__setattr__(error, name, value)
        elif not name.startswith("__") and not callable(getattr(type(error), name, None)):
            vars(error)[name] = value


def read(data: bytes | bytearray, classes: Mapping[int, type]) -> Reply:
    try:
        packet = PacketReader(data)
        decoder, tree = _ReplyDecoder(packet, classes), packet.tree
        if "value" in tree:
            return Reply(decoder.value(tree["value"]))
        if "refusal" in tree:
            kind = ResultError if tree["stage"] == "result" else ShippingError
            raise kind(f"{_text(tree['refusal'])[:1].upper()}{_text(tree['refusal'])[1:]}.")
        error = decoder.exception(tree["exception"])
        error.__cause__ = RemoteTraceback(f"\n{_text(tree['traceback']).rstrip()}")
        return Reply(error=error)
    except SandlotError:
        raise
    except Undecodable as error:
        raise ResultError(f"The sandbox's reply cannot be read: {error}.") from None
    except (TypeError, ValueError, LookupError, AttributeError, RecursionError):
        raise ResultError("The sandbox's reply cannot be read: it is malformed.") from None


def _text(text: object) -> str:
    if not isinstance(text, str):
        raise TypeError
    if len(text) > _MAX_TEXT:
        text = f"{text[: _MAX_TEXT // 2]}\n[...]\n{text[-_MAX_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
