"""Offer the nearest known name in place of one that is unknown."""

import difflib
import functools
import itertools
from collections.abc import Iterable

from pydantic import BaseModel, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

_REPORTED_FIELDS = 10


def nearest(word: str, names: Iterable[str]) -> str | None:
    """The shortest name that the word abbreviates, or else one that is spelled much like it."""
    known, wanted = {name.lower(): name for name in names}, word[:64].lower()
    longer = sorted((name for name in known if _abbreviates(wanted, name)), key=len)
    return next((known[name] for name in longer or difflib.get_close_matches(wanted, known, 1)), None)


def _abbreviates(word: str, name: str) -> bool:
    """As `ttl` does `ttlseconds`, and `cmd` does `command`."""
    letters = iter(name)
    return len(word) > 1 and name.startswith(word[0]) and all(letter in letters for letter in word)


def suggestion(word: str, names: Iterable[str]) -> str:
    """A sentence to add to a message, with a space before it, or nothing."""
    return f' Did you mean "{name}"?' if (name := nearest(word, names)) else ""


def refuse_unknown_fields(model: type[BaseModel], data: object) -> object:
    """A validator that runs first, since pydantic's own finding does not say which model lacks the field."""
    if not isinstance(data, dict) or data.keys() <= (accepted := _accepted(model)):
        return data
    names = [field.alias or name for name, field in model.model_fields.items()]
    findings: list[InitErrorDetails] = []
    for key in itertools.islice((str(key) for key in data if key not in accepted), _REPORTED_FIELDS):
        near = nearest(key, names)
        advice = f'did you mean "{near}"?' if near else f"the fields are {', '.join(names) or 'none'}"
        error = PydanticCustomError("unknown_field", "unknown field ({advice})", {"advice": advice})
        findings.append({"type": error, "loc": (key[:64].encode(errors="replace").decode(),), "input": None})
    raise ValidationError.from_exception_data(model.__name__, findings)


@functools.cache
def _accepted(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(key for name, field in model.model_fields.items() for key in (name, field.alias or name))
