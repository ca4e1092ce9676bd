"""What a row found: each contestant's samples, and how they compare with the targets."""

import math
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, Self

SANDLOT = "Sandlot"
FLOOR = "the floor"


@dataclass(frozen=True)
class Comparison:
    """Reads as its value, its unit and its `what`: 12x faster than pod exec."""

    value: float
    unit: str
    what: str
    target: float | None = None
    bound: Literal["at least", "at most", "under"] = "at least"

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        if self.bound == "at least":
            return self.value >= self.target
        return self.value <= self.target if self.bound == "at most" else self.value < self.target


@dataclass
class Figure:
    """Ratios are of medians."""

    title: str
    samples: dict[str, list[float]]
    unit: str = "ms"
    comparisons: list[Comparison] = field(default_factory=list)

    def median(self, contestant: str) -> float:
        return median(self.samples[contestant])

    def add(self, comparison: Comparison) -> Self:
        self.comparisons.append(comparison)
        return self

    def faster_than(self, baseline: str, target: float | None = None, contestant: str = SANDLOT) -> Self:
        what = f"as fast as {baseline}" + ("" if contestant == SANDLOT else f", for {contestant}")
        return self.add(Comparison(self.median(baseline) / self.median(contestant), "x", what, target))

    def time_within(self, baseline: str, target: float | None, contestant: str = SANDLOT) -> Self:
        what = f"the time of {baseline}" + ("" if contestant == SANDLOT else f", for {contestant}")
        return self.add(Comparison(self.median(contestant) / self.median(baseline), "x", what, target, "at most"))

    def share_of_speed(self, baseline: str, target_percent: float) -> Self:
        share = 100 * self.median(baseline) / self.median(SANDLOT)
        return self.add(Comparison(share, "%", f"of the speed of {baseline}", target_percent))


def percentile_95(samples: list[float]) -> float:
    """By nearest rank, so with fewer than 20 samples it is the largest."""
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]
