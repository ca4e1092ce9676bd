"""Contexts: sessions that are made on purpose, count their cells, and remember the folder that they start in.

A context has its session's name. It outlasts a worker that dies, and ends with `EndSession`.
"""

from typing import Annotated

from sandlot_protocol.messages.base import Between, Count, Message, Query, Request
from sandlot_protocol.messages.runs import SessionKind

MAX_CONTEXTS = 128


class Context(Message):
    name: Annotated[str, Between(1, 64)]
    kind: SessionKind
    cwd: str
    cells: Count = 0


class OpenContext(Request[Context], op="open-context"):
    """One that exists is left as it is."""

    name: str
    kind: SessionKind
    cwd: str | None


class CountCell(Request[Context], op="count-cell"):
    name: str
    kind: SessionKind | None
    """With one, a context that is missing is made."""


class Contexts(Message):
    items: Annotated[list[Context], Between(0, MAX_CONTEXTS)]


class ListContexts(Query[Contexts], op="contexts"):
    pass
