"""The sizes to measure at, and how many samples to take."""

from dataclasses import dataclass
from typing import NamedTuple


class Size(NamedTuple):
    sandboxes: int
    executions: int


@dataclass(frozen=True)
class Plan:
    sizes: tuple[Size, ...]
    claims: int
    calls: int
    page: int
    idle_seconds: float
    last_idle_seconds: float
    answers_only: bool = False
    """It restarts nothing, stays within the tenant's quota and does not wait for the machine to be quiet."""


FULL = Plan(
    sizes=(Size(0, 0), Size(100, 0), Size(1_000, 0), Size(1_000, 1_000), Size(1_000, 10_000)),
    claims=10,
    calls=100,
    page=500,
    idle_seconds=5,
    # Long enough for every watch to be renewed once.
    last_idle_seconds=35,
)
SHORT = Plan(sizes=(Size(3, 5),), claims=1, calls=2, page=2, idle_seconds=0.5, last_idle_seconds=0.5, answers_only=True)
