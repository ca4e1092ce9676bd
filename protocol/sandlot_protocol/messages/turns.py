"""A shared sandbox runs one thing at a time, for callers that do not know of each other. They take turns.

A run is sent only once its turn has come, so a sandbox that dies loses no run but the one that it had started.
"""

from typing import Annotated

from sandlot_protocol.messages.base import Between, Count, Done, Message, Query, Request


class Turn(Message):
    number: Count | None
    """None if the wait has been long. Ask again."""


class TakeTurn(Request[Turn], op="take-turn"):
    """The reply waits until the last run has left nothing. A sandbox that takes no more runs refuses: `retired`."""


class EndTurn(Request[Done], op="end-turn"):
    """For a turn that was not used."""

    number: int


class Grant(Message):
    """What lets a run start. It is refused with `no_turn` if that turn is over, or with `superseded`."""

    turn: int
    key: str
    """Of the request that the run belongs to."""
    attempt: int
    index: int
    """The run's place in that request."""


class StartedRuns(Message):
    indexes: Annotated[list[Count], Between(0, 40_000)]


class Supersede(Query[StartedRuns], op="supersede"):
    """Start no more runs for earlier attempts at a request, and list those that have started."""

    key: str
    attempt: int
