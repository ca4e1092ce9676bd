"""A sandbox's labels. They are its resource's `metadata.labels`, so Kubernetes's rules hold on both fleets."""

import re
from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from sandlot.models.fields import EnvValue

M = TypeVar("M", bound=Mapping[str, str | None])

MAX_LABELS = 64
RESERVED_PREFIX = "sandlot.dev/"
_MAX_WORD_LENGTH, _MAX_DOMAIN_LENGTH = 63, 253
_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_WORD_RULE = f"up to {_MAX_WORD_LENGTH} ASCII letters, digits, '-', '_' and '.', with a letter or digit first and last"


def is_label(key: str, value: str) -> bool:
    """Whether a user may give a sandbox this label."""
    return not _fault(key, value)


def parse_label(text: str) -> tuple[str, str]:
    """Of `KEY=VALUE`."""
    key, equals, value = text.partition("=")
    if fault := _fault(key, value) if equals else f"{text[:80]!r} has no value; write KEY=VALUE":
        raise ValueError(fault)
    return key, value


def _fault(key: str, value: str) -> str | None:
    domain, slash, name = key.rpartition("/")
    if key.startswith(RESERVED_PREFIX):
        return f"keys that start with {RESERVED_PREFIX} are Sandlot's own; choose another for {key[:80]!r}"
    if not _is_word(name) or (slash and not (len(domain) <= _MAX_DOMAIN_LENGTH and _DOMAIN.fullmatch(domain))):
        prefix = "A lowercase domain and a slash may come before it, as in example.com/team"
        return f"{key[:80]!r} cannot be a label's key, which is {_WORD_RULE}. {prefix}"
    if value and not _is_word(value):
        return f"{value[:80]!r} cannot be the value of {key}, which is empty, or {_WORD_RULE}"
    return None


def _is_word(text: str) -> bool:
    return len(text) <= _MAX_WORD_LENGTH and bool(_WORD.fullmatch(text))


def _count(labels: object) -> object:
    """`max_length` is checked only after each value, and describing a great many bad ones takes long."""
    if isinstance(labels, dict) and len(labels) > MAX_LABELS:
        raise ValueError(f"give at most {MAX_LABELS} labels")
    return labels


def _check(labels: M) -> M:
    for key, value in labels.items():
        if fault := _fault(key, value or ""):
            raise ValueError(fault)
    return labels


_RULES = Field(max_length=MAX_LABELS), BeforeValidator(_count), AfterValidator(_check)
Labels = Annotated[dict[str, EnvValue], *_RULES]
LabelChanges = Annotated[dict[str, EnvValue | None], *_RULES]
