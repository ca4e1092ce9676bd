"""How many warm machines a template's recent claims call for, with which limits, and when to start them. No I/O."""

import math
from collections import deque
from dataclasses import dataclass, field

from sandlot_operator.machines.base import Shape

WINDOW_SECONDS = 60.0
_QUIET_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 2.0


@dataclass
class _Claims:
    """Recent claims that asked for the same limits."""

    shape: Shape
    extra: int = 0
    claims: deque[float] = field(default_factory=deque)

    def forget_before(self, moment: float) -> None:
        while self.claims and self.claims[0] <= moment:
            self.claims.popleft()
        # One claim alone is no sign that another will come.
        self.extra = max(0, min(self.extra, len(self.claims) - 1))


class Demand:
    """Each claim that had to wait adds a machine, which stays while there are claims enough to use it."""

    def __init__(self) -> None:
        self._by_limits: dict[str, _Claims] = {}  # The one that was last claimed from is last.

    def note(self, shape: Shape, now: float, *, waited: bool) -> None:
        recent = self._by_limits.pop(limits := shape.limits.model_dump_json(), None) or _Claims(shape)
        recent.claims.append(now)
        recent.extra += waited
        recent.forget_before(now - WINDOW_SECONDS)
        self._by_limits[limits] = recent

    def wanted(self, usual: Shape, now: float) -> list[tuple[Shape, int]]:
        """`warm` machines with the template's own limits, then extra ones up to `maxWarm` in all."""
        spec = usual.spec
        room = max(0, (spec.max_warm or 0) - spec.warm)
        wanted = [(usual, spec.warm)]
        for limits, recent in reversed(list(self._by_limits.items())):
            recent.forget_before(now - WINDOW_SECONDS)
            if not recent.claims or recent.shape.spec.resources != spec.resources:
                del self._by_limits[limits]
            elif count := min(recent.extra, room):
                room -= count
                wanted.append((Shape(usual.template, spec, recent.shape.limits), count))
        return wanted

    @property
    def is_over(self) -> bool:
        return not self._by_limits


class RefillDelay:
    """Starting a machine takes CPU and API writes from a claim and its first call, so a pool waits for a pause."""

    def __init__(self) -> None:
        self.last_claim = -math.inf
        self._waiting_since = math.inf

    def wait(self, now: float) -> float:
        """Seconds until the pool may work. Claims that never pause would drain it, so the wait has an end."""
        self._waiting_since = min(self._waiting_since, now)
        if (left := min(self.last_claim + _QUIET_SECONDS, self._waiting_since + _LONGEST_WAIT_SECONDS) - now) > 0:
            return left
        self._waiting_since = math.inf
        return 0
