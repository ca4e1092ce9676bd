"""How many warm machines a template's recent claims call for, of which shapes, and when to start them. No I/O."""

import math
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from sandlot.models.sandboxes import TemplateSpec
from sandlot_operator.machines.base import Shape

WINDOW_SECONDS = 60.0
# Without `maxWarm`, a pool keeps up to this many more for other images, `root` and `user`.
_CUSTOM_ROOM = 4
_QUIET_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 2.0


@dataclass
class _Claims:
    """Recent claims that asked for the same limits, image, `root` and `user`."""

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
        self._by_shape: dict[Hashable, _Claims] = {}  # The one that was last claimed from is last.

    def note(self, shape: Shape, now: float, *, waited: bool) -> None:
        recent = self._by_shape.pop(key := _key(shape), None) or _Claims(shape)
        recent.shape = shape
        recent.claims.append(now)
        recent.extra += waited
        recent.forget_before(now - WINDOW_SECONDS)
        self._by_shape[key] = recent

    def forget(self, shape: Shape) -> None:
        self._by_shape.pop(_key(shape), None)

    def wanted(self, usual: Shape, now: float) -> list[tuple[Shape, int]]:
        """`warm` machines of the template's own shape, then extra ones up to `maxWarm` in all."""
        spec = usual.spec
        room = _CUSTOM_ROOM if spec.max_warm is None else spec.max_warm - spec.warm
        wanted = [(usual, spec.warm)]
        for key, recent in reversed(list(self._by_shape.items())):
            recent.forget_before(now - WINDOW_SECONDS)
            if not recent.claims or _is_outdated(recent.shape, spec):
                del self._by_shape[key]
            elif count := min(recent.extra, room):
                room -= count
                # A root sandbox may be on an earlier image of its template.
                wanted.append((recent.shape if recent.shape.is_custom else replace(recent.shape, spec=spec), count))
        return wanted

    @property
    def is_over(self) -> bool:
        return not self._by_shape


def may_grow_for(shape: Shape) -> bool:
    if shape.is_shared:  # The gateway keeps those for as long as they are used.
        return False
    return shape.is_custom if shape.spec.max_warm is None else shape.spec.max_warm > shape.spec.warm


def _key(shape: Shape) -> Hashable:
    return shape.limits.model_dump_json(), shape.image or shape.spec.image, shape.root, shape.user


def _is_outdated(shape: Shape, template: TemplateSpec) -> bool:
    """Whether the template has been edited since, and may now forbid it."""
    if not shape.is_custom:
        return shape.spec.resources != template.resources or template.max_warm is None
    return shape.spec.model_dump(exclude={"image"}) != template.model_dump(exclude={"image"})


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
